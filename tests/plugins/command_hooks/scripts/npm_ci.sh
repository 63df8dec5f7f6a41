#!/bin/sh
jq '{hookSpecificOutput: {
  hookEventName: "PreToolUse",
  updatedInput: {command: (.tool_input.command | gsub("\\bnpm install(?= *($|[;&|]))"; "npm ci"))}
}}'
