"""What a scenario is, what it asks of a host, and how it is run."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, chdir
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol
from unittest.mock import patch

from tenterhook._errors import TenterhookError, suggest

Reply = str | Mapping[str, Any]
Folder = str | os.PathLike[str]

_CONFIG = """
load = {plugins}
enable = ["redact"]

[agent]
max_continuations = 2
"""


@dataclass
class Run:
    """What came of one prompt."""

    requests: int
    """How many the model got."""
    received: str
    """All the text that the model was sent."""
    results: list[str]
    """The text of each tool result in the last request."""
    shown: str
    """All that the person was told: answers, notices and errors."""
    asked: list[str]
    """The commands that the person was asked about."""


class Host(Protocol):
    """Drives a client or a framework, with the plugins that `Hooks.load()` finds, against a scripted model.

    A host that has such events adds these methods, each of which returns a `Run`:

    - `run_subagent(replies)`: the agent starts one subagent, whose model gives these replies.
    - `run_compaction()`: the conversation is compacted.
    - `run_notification()`: the client calls for the person's attention.

    A host that has file tools adds `file_calls()`, which makes some files in the working directory and
    returns replies that change each of them once.
    """

    @property
    def name(self) -> str:
        """Its `event.host`."""

    def bash(self, command: str) -> Mapping[str, Any]:
        """The reply with which the model runs a shell command."""

    def run(self, replies: Sequence[Reply], prompt: str = "Go.", answer: bool | None = False) -> Run:
        """Send one prompt. `answer` is the person's to every question, or None if there is nobody to ask."""


Play = Callable[[Host], str]
SCENARIOS: dict[str, Play] = {}
_PLUGINS: dict[str, list[str]] = {}


def scenario(row: str, plugin: str | None = None) -> Callable[[Play], Play]:
    """Register a scenario, which asserts what must hold in every host and returns the table's cell."""
    folder = Path(__file__).with_name("_plugins")
    _PLUGINS[row] = [str(folder / f"{name}.py") for name in ("policy", plugin) if name]
    return lambda play: SCENARIOS.setdefault(row, play)


def check(row: str, host: Host, *, home: Folder | None = None, project: Folder | None = None) -> str:
    """Play one of the `SCENARIOS`, and return the host's cell: "yes", or a word for the gap.

    Raises AssertionError if the host does something unsafe. Meanwhile HOME is `home` and the working
    directory is `project`. Both must be for this one scenario, and by default are temporary.
    """
    if row not in SCENARIOS:
        raise TenterhookError(f"There is no scenario {row!r}. {suggest(row, SCENARIOS)}")
    with ExitStack() as stack:
        home = Path(home or stack.enter_context(TemporaryDirectory())).resolve()
        config = home / ".config/tenterhook/config.toml"
        if config.exists():
            raise TenterhookError(f"{config} exists. A scenario needs a home of its own.")
        config.parent.mkdir(parents=True, exist_ok=True)
        config.write_text(_CONFIG.format(plugins=json.dumps(_PLUGINS[row])), encoding="utf-8")
        folders = {"HOME": home, "XDG_CONFIG_HOME": home / ".config", "XDG_STATE_HOME": home / ".local/state"}
        stack.enter_context(patch.dict(os.environ, {name: str(path) for name, path in folders.items()}))
        stack.enter_context(chdir(project or stack.enter_context(TemporaryDirectory())))
        return SCENARIOS[row](host)


def observed(event: str | None = None) -> list[dict[str, Any]]:
    """List what the plugin's `observe` hook wrote down, in whichever process it ran."""
    path = Path.home() / "observed.jsonl"
    lines = map(json.loads, path.read_text(encoding="utf-8").splitlines() if path.exists() else [])
    return [line for line in lines if event in (None, line["event"])]


def recorded(key: str) -> list[dict[str, Any]]:
    """List the lines with this key that the `changes` plugin wrote down."""
    lines = (Path.home() / "changes.jsonl").read_text(encoding="utf-8").split("\n")[:-1]
    return [line for line in map(json.loads, lines) if key in line]


def verdicts() -> list[tuple[str, str, str | None]]:
    return [(line["command"], line["decision"], line["plugin"]) for line in observed("PreToolUse")]


def made() -> list[str]:
    """List the files that commands have touched."""
    return sorted(path.stem for path in Path().glob("*.ran"))


def yes_or(gap: str, condition: bool) -> str:
    return "yes" if condition else gap
