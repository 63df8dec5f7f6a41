#!/bin/sh
path=$(jq -r '.tool_input.file_path | select(endswith(".py"))')
[ -n "$path" ] || exit 0
problems=$(mypy -- "$path" 2>&1) && exit 0
printf 'Type errors:\n%s\n' "$problems" >&2
exit 2
