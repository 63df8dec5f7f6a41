"""Turns a bare `npm install` into `npm ci`, which keeps to the lock file."""

from typing import Any

from tenterhook import PreToolUse, hookimpl


@hookimpl(tool="Bash")
def rewrite_input(event: PreToolUse) -> dict[str, Any] | None:
    text = event.tool_input["command"]
    # Without a `*`, the pattern leaves out `npm install left-pad`, which `npm ci` cannot do.
    installs = event.commands("npm install")
    if not installs or len(installs) != text.count("npm install"):
        return None  # replacing every mention would change something else too
    return {**event.tool_input, "command": text.replace("npm install", "npm ci")}
