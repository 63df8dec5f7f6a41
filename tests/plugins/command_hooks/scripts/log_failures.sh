#!/bin/sh
jq -c '{tool: .tool_name, type: .error_type, error}' >>"$CLAUDE_PROJECT_DIR/failures.jsonl"
