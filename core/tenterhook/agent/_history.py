"""Looking back through earlier sessions' transcripts."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tenterhook import TenterhookError
from tenterhook.agent._transcript import folder

_RECALLED_SESSIONS = 20
_UNREADABLE = (OSError, ValueError, LookupError, TypeError)


def latest_session(cwd: str) -> str:
    """The id of the conversation most recently held in `cwd`."""
    for path in reversed(_oldest_first()):
        with suppress(*_UNREADABLE), path.open("rb") as file:
            if json.loads(file.readline())["cwd"] == cwd and any(_prompts(path)):
                return path.stem
    raise TenterhookError(f"There is no earlier session in {cwd} to continue.")


def recent_prompts() -> list[str]:
    """Oldest first. Taking them from transcripts keeps a prompt that a hook rejected off the disk."""
    return [prompt for path in _oldest_first()[-_RECALLED_SESSIONS:] for prompt in _prompts(path)]


def _oldest_first() -> list[Path]:
    try:
        return sorted(folder().glob("*.jsonl"), key=os.path.getmtime)
    except OSError:
        return []


def _prompts(path: Path) -> Iterator[str]:
    with suppress(*_UNREADABLE), path.open("rb") as file:
        for line in file:
            if b'"prompt"' in line and (record := json.loads(line)).get("source") == "prompt":
                yield record["message"]["content"][0]["text"]
