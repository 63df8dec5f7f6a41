"""Lets the agent work on `.lock` files without a question under `--permission-mode strict`."""

from tenterhook import PreToolUse, hookimpl


@hookimpl(tool="Read|Edit|Write")
def pre_tool_use(event: PreToolUse) -> None:
    if event.tool_input["file_path"].endswith(".lock"):
        event.allow("lock files need no approval")
