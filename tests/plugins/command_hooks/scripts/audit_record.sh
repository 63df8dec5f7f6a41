#!/bin/sh
jq -c '{time: (now | todate), tool: .tool_name, input: .tool_input}' >>"$CLAUDE_PROJECT_DIR/audit.jsonl"
