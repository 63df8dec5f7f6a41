"""Turns a bare `npm install` into `npm ci`, which keeps to the lock file."""

import re
from typing import Any

from tenterhook import PreToolUse, hookimpl


@hookimpl(tool="Bash")
def rewrite_input(event: PreToolUse) -> dict[str, Any]:
    # `npm install left-pad` adds a package, which `npm ci` cannot do.
    command = re.sub(r"\bnpm install(?= *($|[;&|\n]))", "npm ci", event.tool_input["command"])
    return {**event.tool_input, "command": command}
