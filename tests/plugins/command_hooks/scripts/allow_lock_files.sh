#!/bin/sh
jq 'select(.tool_input.file_path | endswith(".lock"))
  | {hookSpecificOutput: {hookEventName: "PreToolUse", permissionDecision: "allow"}}'
