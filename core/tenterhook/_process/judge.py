"""Loads the plugins and puts a request to them."""

from __future__ import annotations

import gc
from contextlib import suppress

from tenterhook._engine.watcher import Watcher
from tenterhook._errors import TenterhookError
from tenterhook._hooks import Hooks, engine_of, hooks_from
from tenterhook._loading.discovery import scan_cached
from tenterhook._loading.setup import Setup
from tenterhook._model.events import Event, SessionStart, UserPromptSubmit
from tenterhook._model.outcome import Outcome
from tenterhook._process.request import PROBE_REASON, Request
from tenterhook._process.supervisor import Supervisor
from tenterhook.hosts import _shared


def work(request: Request, supervisor: Supervisor) -> _shared.Json:
    hooks = _load(request, supervisor)
    gc.freeze()
    gc.enable()
    event, outcome = judge(request, hooks)
    if (overdue := supervisor.overdue) and type(overdue).__name__ not in "".join(outcome.errors):
        raise overdue  # a hook swallowed it, and so has judged nothing
    if event.dry_run:
        outcome = _answer_probe(hooks, event, outcome)
    return request.dialect.reply(request.payload, event, outcome)


def judge(request: Request, hooks: Hooks) -> tuple[Event, Outcome]:
    """One call may stand for several events. The sternest outcome counts, so an allow needs them all."""
    judged = []
    for event in request.events:
        outcome = request.dialect.dispatch(hooks, event)
        judged.append((event, outcome))
        if outcome.decision == "block" and isinstance(event, _shared.GUARDED):
            break
    event, outcome = max(judged, key=lambda pair: _sternness(*pair))
    notes = {(note, note.kind, note.plugin): note for _, each in judged for note in each.notes}
    rewritten = (each.output for one, each in judged if _shared.new_output(one, each) is not None)
    output = next(rewritten, outcome.output)
    return event, _shared.amended(outcome, notes=tuple(notes.values()), output=output)


def _sternness(event: Event, outcome: Outcome) -> tuple[bool, ...]:
    is_rewrite = _shared.new_input(event, outcome) is not None
    return outcome.decision == "block", outcome.decision == "ask", is_rewrite, outcome.decision == "pass"


def _load(request: Request, supervisor: Supervisor) -> Hooks:
    class SupervisedSetup(Setup):
        def _import(self) -> None:
            # A fork costs a tenth of the whole run, and the built-ins behave.
            if any(plugin.enabled and not plugin.built_in for plugin in self.plugins.values()):
                supervisor.isolate()
            super()._import()

    class Announcer(Watcher):
        def starting(self, activity: str) -> None:
            supervisor.watched(lambda: None, activity)()

    options, event = request.options, request.events[0]
    points = scan_cached(thorough=isinstance(event, SessionStart))
    setup = SupervisedSetup(
        options.config, event.project_dir, options.enable, options.disable, points, watcher=Announcer()
    )
    hooks = hooks_from(setup)
    if setup.untrusted is not None:
        setup.notices.append(f"{setup.untrusted} Until then they are ignored.")
    if setup.notices and _said_before(hooks, event):
        setup.notices.clear()
    return hooks


def _said_before(hooks: Hooks, event: Event) -> bool:
    """Notices from loading come up in every process. Once a prompt is enough."""
    with suppress(OSError, TenterhookError), _shared.memory(hooks, event) as memory:
        earlier, memory["notices"] = memory.get("notices"), engine_of(hooks).load_notices
        return earlier == engine_of(hooks).load_notices and not isinstance(
            event, SessionStart | UserPromptSubmit
        )
    return False


def _answer_probe(hooks: Hooks, event: Event, outcome: Outcome) -> Outcome:
    """`doctor`'s probe is always blocked. The reason tells it how things stand in this installation."""
    gates = [
        impl.plugin
        for impl in engine_of(hooks).registry.impls
        if impl.hook in ("rewrite_input", "pre_tool_use")
    ]
    return _shared.failed(event, "\n".join(outcome.errors) or PROBE_REASON + ", ".join(dict.fromkeys(gates)))
