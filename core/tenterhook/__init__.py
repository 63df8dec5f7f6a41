"""Write an AI-agent hook once, as a pytest-style plugin, and guard every agent you use."""

import sys

# Nothing is imported until it is used, not even `typing`. The hook command passes through here before it has
# made sys.path safe, and it must be able to answer even if pluggy is broken.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from tenterhook._errors import StoreError, TenterhookError, ToolError, printable
    from tenterhook._events import (
        Event,
        Notification,
        PermissionRequest,
        PostModelCall,
        PostToolUse,
        PostToolUseFailure,
        PreCompact,
        PreModelCall,
        PreToolUse,
        SessionEnd,
        SessionStart,
        Stop,
        SubagentStart,
        SubagentStop,
        ToolEvent,
        UserPromptSubmit,
    )
    from tenterhook._extras import install_command
    from tenterhook._hooks import Hooks
    from tenterhook._markers import hookimpl, hookspec
    from tenterhook._outcome import Block, Note, Outcome, ToolReply, ToolResult
    from tenterhook._process_group import ProcessGroup
    from tenterhook._stores import Store
    from tenterhook.files import data_dir

__all__ = [
    "Block",
    "Event",
    "Hooks",
    "Note",
    "Notification",
    "Outcome",
    "PermissionRequest",
    "PostModelCall",
    "PostToolUse",
    "PostToolUseFailure",
    "PreCompact",
    "PreModelCall",
    "PreToolUse",
    "ProcessGroup",
    "SessionEnd",
    "SessionStart",
    "Stop",
    "Store",
    "StoreError",
    "SubagentStart",
    "SubagentStop",
    "TenterhookError",
    "ToolError",
    "ToolEvent",
    "ToolReply",
    "ToolResult",
    "UserPromptSubmit",
    "data_dir",
    "hookimpl",
    "hookspec",
    "install_command",
    "printable",
]

# The module of each name that is not an event.
_MODULES = {
    "hookimpl": "_markers",
    "hookspec": "_markers",
    "StoreError": "_errors",
    "TenterhookError": "_errors",
    "ToolError": "_errors",
    "install_command": "_extras",
    "Hooks": "_hooks",
    "Block": "_outcome",
    "Note": "_outcome",
    "Outcome": "_outcome",
    "ToolReply": "_outcome",
    "ToolResult": "_outcome",
    "printable": "_errors",
    "ProcessGroup": "_process_group",
    "data_dir": "files",
    "Store": "_stores",
}

if sys.platform == "win32":
    # The names refuse, and the package itself imports: pytest and the hook command both come through here.
    def __getattr__(name: str) -> object:
        from tenterhook._errors import ON_WINDOWS, TenterhookError

        raise TenterhookError(ON_WINDOWS) if name in __all__ else AttributeError(name)

elif not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = __import__(f"tenterhook.{_MODULES.get(name, '_events')}", fromlist=[name])
        value = globals()[name] = getattr(module, name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
