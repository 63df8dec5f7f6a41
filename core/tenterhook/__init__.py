"""Write an AI-agent hook once, as a pytest-style plugin, and guard every agent you use."""

import sys

from tenterhook._safe_path import protect_command

protect_command()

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

try:
    from tenterhook._errors import ON_WINDOWS, StoreError, TenterhookError, ToolError, printable

    if sys.platform == "win32":
        raise TenterhookError(ON_WINDOWS)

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
except Exception as error:
    # Importing the package must work on Windows and with a broken dependency: pytest has to start, and the
    # hook command has to block. So the error waits until a name is used.
    _error = error

    def _raise_on_use(name: str) -> object:
        raise _error if name in __all__ else AttributeError(f"module {__name__!r} has no attribute {name!r}")

    globals()["__getattr__"] = _raise_on_use  # a type checker that saw it would accept any name
