"""Blocks three destructive commands. The built-in `permissions` does this by parsing, and knows far more."""

import re

from tenterhook import PreToolUse, hookimpl


@hookimpl(tool="Bash")
def pre_tool_use(event: PreToolUse) -> str | None:
    if found := re.search(r"\b(rm\s+-rf|dd\s+if=|mkfs)", event.tool_input["command"]):
        return f"Destructive command blocked: {found[0]}"
    return None
