#!/bin/sh
path=$(jq -r .tool_input.file_path)
[ -f "$path" ] || exit 0
jq -n --arg time "$(date -r "$path" '+%Y-%m-%d %H:%M')" \
  '{hookSpecificOutput: {hookEventName: "PreToolUse", additionalContext: "Last modified: \($time)"}}'
