"""Write an AI-agent hook once, as a pytest-style plugin, and guard every agent you use."""

from typing import TYPE_CHECKING

from tenterhook._errors import TenterhookError, ToolError
from tenterhook._model.events import (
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
from tenterhook._model.outcome import Block, Note, Outcome, ToolReply, ToolResult
from tenterhook._model.text import printable
from tenterhook._storage.files import data_dir
from tenterhook._storage.stores import Store

if TYPE_CHECKING:
    from tenterhook._engine.markers import hookimpl, hookspec
    from tenterhook._hooks import Hooks
else:

    def __getattr__(name: str) -> object:
        # These need pluggy, and a hook process must be able to answer even if that is broken.
        if name == "Hooks":
            from tenterhook import _hooks as module
        elif name in ("hookimpl", "hookspec"):
            from tenterhook._engine import markers as module
        else:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(module, name)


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
    "SessionEnd",
    "SessionStart",
    "Stop",
    "Store",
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
    "printable",
]
