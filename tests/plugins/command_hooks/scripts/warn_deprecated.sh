#!/bin/sh
jq -r .tool_response.output | grep -qi deprecated || exit 0
jq -n '{hookSpecificOutput: {
  hookEventName: "PostToolUse",
  additionalContext: "The output has a deprecation warning. Prefer the replacement that it names."
}}'
exit 2
