"""Runs mypy on each Python file that the agent writes, and tells the model what is wrong."""

import subprocess

from tenterhook import PostToolUse, hookimpl


@hookimpl(tool="Write|Edit")
def post_tool_use(event: PostToolUse) -> str | None:
    paths = event.writes("*.py")
    if event.dry_run or not paths:
        return None
    checked = subprocess.run(
        ["mypy", "--", *paths], cwd=event.cwd, capture_output=True, text=True, timeout=60
    )
    return f"Type errors:\n{checked.stdout}{checked.stderr}" if checked.returncode else None
