"""Runs mypy on each Python file that the agent writes, and tells the model what is wrong."""

import subprocess

from tenterhook import PostToolUse, hookimpl


@hookimpl(tool="Write|Edit")
def post_tool_use(event: PostToolUse) -> str | None:
    path = event.tool_input["file_path"]
    if event.dry_run or not path.endswith(".py"):
        return None
    checked = subprocess.run(["mypy", "--", path], cwd=event.cwd, capture_output=True, text=True, timeout=60)
    return f"Type errors:\n{checked.stdout}{checked.stderr}" if checked.returncode else None
