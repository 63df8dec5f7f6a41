"""Blocks three destructive commands. The built-in `permissions` knows far more."""

from tenterhook import PreToolUse, hookimpl


@hookimpl
def pre_tool_use(event: PreToolUse) -> str | None:
    for rm in event.commands("rm *"):
        if rm.has("-r", "-R", "--recursive") and rm.has("-f", "--force"):
            return "Destructive command blocked: rm -rf"
    if event.commands("dd *if=*"):
        return "Destructive command blocked: dd if="
    if event.commands("mkfs *"):
        return "Destructive command blocked: mkfs"
    return None
