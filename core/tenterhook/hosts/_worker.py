"""The child process, in which the plugins are loaded and run."""

from __future__ import annotations

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from tenterhook import _hookspecs
from tenterhook._discovery import scan_cached
from tenterhook._errors import TenterhookError
from tenterhook._events import Event, SessionStart, UserPromptSubmit
from tenterhook._hooks import Hooks
from tenterhook._loading import Setup
from tenterhook._outcome import Outcome
from tenterhook._plugin import Plugin
from tenterhook.hosts import _shared
from tenterhook.hosts._request import PROBE_REASON

if TYPE_CHECKING:
    from tenterhook.hosts._request import Request

Announce = Callable[[str], object]


class Overdue(BaseException):
    """Raised in whichever hook is running at the deadline. `except Exception` doesn't swallow it."""


class Worker:
    def __init__(self, request: Request, announce: Announce) -> None:
        """`announce` hears what is about to run, so that it can be named if it takes the process down."""
        self.request, self.announce = request, announce
        self.overdue: Overdue | None = None
        self.only_built_ins = True

    @contextmanager
    def deadline(self, seconds: float) -> Iterator[None]:
        def interrupt(*_: object) -> None:
            self.overdue = Overdue(self.request.options.lateness)
            raise self.overdue

        signal.signal(signal.SIGALRM, interrupt)
        signal.setitimer(signal.ITIMER_REAL, max(seconds, 0.001))
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)

    def answer(self) -> _shared.Json:
        hooks, judged = self._load(), []
        for event in self.request.events:
            outcome = self.request.dialect.dispatch(hooks, event)
            judged.append((event, outcome))
            if outcome.decision == "block" and isinstance(event, _shared.GUARDED):
                break
        event, outcome = _combine(judged)
        if self.overdue is not None and not outcome.errors:  # a hook swallowed it, and so judged nothing
            raise self.overdue
        if event.dry_run:
            outcome = _answer_probe(hooks, event, outcome)
        return self.request.dialect.reply(self.request.payload, event, outcome)

    def _load(self) -> Hooks:
        options, event, announced = self.request.options, self.request.events[0], self._announced

        class AnnouncedSetup(Setup):
            def _offer(self, plugin: Plugin) -> None:
                plugin.importer = announced(plugin.importer, f"loading the plugin {plugin.name!r}")
                super()._offer(plugin)

        points = scan_cached(thorough=isinstance(event, SessionStart))
        setup = AnnouncedSetup(options.config, event.project_dir, options.enable, options.disable, points)
        self.only_built_ins = all(plugin.built_in for plugin in setup.plugins.values() if plugin.enabled)
        hooks = Hooks._from_setup(setup)
        for impl in setup.registry.impls:
            if impl.hook in _hookspecs.ALL:
                impl.function = announced(impl.function, f"running {impl.hook} of the plugin {impl.plugin!r}")
        if setup.untrusted is not None:
            hooks._unshown.append(f"{setup.untrusted} Until then they are ignored.")
        if hooks._unshown and _said_before(hooks, event):
            hooks._unshown = []
        return hooks

    def _announced(self, function: Callable[..., object], activity: str) -> Callable[..., object]:
        def run(*arguments: Any) -> object:
            self.announce(activity)
            return function(*arguments)

        return run


def _said_before(hooks: Hooks, event: Event) -> bool:
    """Notices from loading come up in every process. Once a prompt is enough."""
    with suppress(OSError, TenterhookError), _shared.memory(hooks, event) as memory:
        earlier, memory["notices"] = memory.get("notices"), hooks._unshown
        return earlier == hooks._unshown and not isinstance(event, SessionStart | UserPromptSubmit)
    return False


def _combine(judged: list[tuple[Event, Outcome]]) -> tuple[Event, Outcome]:
    """One call may stand for several events. The sternest outcome counts, so an allow needs them all."""

    def sternness(pair: tuple[Event, Outcome]) -> tuple[bool, ...]:
        decision = pair[1].decision
        return (
            decision == "block",
            decision == "ask",
            _shared.new_input(*pair) is not None,
            decision == "pass",
        )

    event, outcome = max(judged, key=sternness)
    notes = {(note, note.kind, note.plugin): note for _, each in judged for note in each.notes}
    rewritten = (each.output for one, each in judged if _shared.new_output(one, each) is not None)
    return event, _shared.amended(
        outcome, notes=tuple(notes.values()), output=next(rewritten, outcome.output)
    )


def _answer_probe(hooks: Hooks, event: Event, outcome: Outcome) -> Outcome:
    """`doctor`'s probe is always blocked. The reason tells it how things stand in this installation."""
    gates = [impl.plugin for impl in hooks._registry.impls if impl.hook in ("rewrite_input", "pre_tool_use")]
    return _shared.failed(event, "\n".join(outcome.errors) or PROBE_REASON + ", ".join(dict.fromkeys(gates)))
