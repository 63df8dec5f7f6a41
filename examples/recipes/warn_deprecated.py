"""Draws the model's attention to deprecation warnings."""

from tenterhook import PostToolUse, hookimpl


@hookimpl(tool="Bash")
def post_tool_use(event: PostToolUse) -> None:
    if "deprecated" in event.output.lower():
        event.add_context("The output has a deprecation warning. Prefer the replacement that it names.")
