"""A plugin that other plugins extend: it declares a hook, and guards whatever they answer."""

from fnmatch import fnmatch
from os.path import join, realpath

from tenterhook import PreToolUse, hookimpl, hookspec


class Specs:
    @hookspec
    def generated_files(self) -> list[str] | None:
        """Patterns of files that a tool writes, and that nobody should edit."""


class GeneratedFiles:
    tenterhook_hookspecs = Specs

    @hookimpl
    def generated_files(self) -> list[str]:
        return ["*.lock"]

    @hookimpl(tool="Write|Edit")
    def pre_tool_use(self, event: PreToolUse) -> str | None:
        path = realpath(join(event.cwd, event.tool_input["file_path"]))
        # Another plugin joins in with @hookimpl(optionalhook=True) on its own `generated_files`.
        for patterns in event.hook.generated_files():
            if any(fnmatch(path, pattern) for pattern in patterns):
                return f"{path} is generated. Change its source instead."
        return None
