"""A client for Toy, a made-up coding agent whose hooks are a subset of Claude Code's."""

from collections.abc import Mapping
from typing import Any

from tenterhook import Event, PostToolUse, PreToolUse, SessionStart, Stop, UserPromptSubmit
from tenterhook.hosts import Answer, ClaudeLike


class Toy(ClaudeLike):
    name, title = "toy", "Toy"
    user_settings, project_settings = "~/.toy/hooks.json", ".toy/hooks.json"
    events: Mapping[str, type[Event]] = {
        "SessionStart": SessionStart,
        "UserPromptSubmit": UserPromptSubmit,
        "PreToolUse": PreToolUse,
        "PostToolUse": PostToolUse,
        "Stop": Stop,
    }

    def read(self, payload: dict[str, Any], **known: Any) -> list[Event]:
        if payload.get("tool_name") == "shell":
            known["tool_name"] = "Bash"  # plugins know tools by Claude Code's names
        return super().read(payload, **known)

    def can_rewrite(self, payload: dict[str, Any], answer: Answer) -> bool:
        return False  # Toy ignores `updatedInput`, so its model is given the new call to make
