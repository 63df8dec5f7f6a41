"""Works out what a call could destroy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tenterhook import ToolEvent
from tenterhook.shell import Command


class UnprovedError(Exception):
    """What a call would destroy cannot be proved. The message says why."""


class Targets(NamedTuple):
    """Names in the checkout, each with all below it."""

    named: set[str]
    destroyed: set[str]
    proved: set[str]
    exact: bool


def likely_targets(event: ToolEvent, root: str, deadline: float) -> Targets:
    raise NotImplementedError


def proved_targets(event: ToolEvent, commands: Sequence[Command], root: str, deadline: float) -> Targets:
    raise NotImplementedError
