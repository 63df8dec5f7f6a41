#!/bin/sh
found=$(jq -r .tool_input.command | grep -oE 'rm +-rf|dd +if=|mkfs') || exit 0
echo "Destructive command blocked: $found" >&2
exit 2
