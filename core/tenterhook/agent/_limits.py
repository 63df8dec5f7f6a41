"""The agent's limits and their defaults."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from tenterhook._loading.config import Config


@dataclass(frozen=True)
class Limits:
    """Each field is a key of the `[agent]` table."""

    max_tokens: int = 32_000
    max_turns: int = 100
    command_timeout: float = 300
    max_output: int = 50_000

    @classmethod
    def of(cls, settings: Mapping[str, Any], overrides: Mapping[str, Any]) -> Limits:
        Config("Agent()", {"agent": overrides})  # checks them as it would a file's
        configured = {field.name: settings[field.name] for field in fields(cls) if field.name in settings}
        return cls(**{**configured, **overrides})
