"""Write an AI-agent hook once, as a pytest-style plugin, and guard every agent you use."""

import sys

from tenterhook import _startup

__version__ = "0.3.0"

_startup.start_if_command()  # first, since the hook command must not depend on any import below

if sys.platform == "win32":
    # The package still imports, since pytest loads our plugin wherever we are installed. Its names refuse.
    def __getattr__(name: str) -> object:
        from tenterhook._errors import ON_WINDOWS, TenterhookError

        raise TenterhookError(ON_WINDOWS) if name in __all__ else AttributeError(name)

else:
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
