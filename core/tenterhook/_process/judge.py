"""Loads the plugins, and answers requests with them."""

from __future__ import annotations

import os

from tenterhook._engine.engine import Watcher
from tenterhook._events import ResultEvent, SessionStart, UserPromptSubmit
from tenterhook._hooks import Hooks, engine_of, hooks_from
from tenterhook._hookspecs import is_guarded
from tenterhook._loading.discovery import scan_cached
from tenterhook._loading.setup import Setup
from tenterhook._outcome import Note
from tenterhook._process import unwritable
from tenterhook._process.request import PROBE_REASON, Options, Request, explain
from tenterhook._process.verdict import judge
from tenterhook.hosts import Answer
from tenterhook.hosts._client import US


class Reply:
    """One answer, in each form that the hook command may need."""

    def __init__(self, request: Request, answer: Answer) -> None:
        self._request, self.answer = request, answer
        self.reply = request.encode(answer)

    @property
    def repeat(self) -> bytes:
        """The same decision without notices and context, for a second entry that got the same payload."""
        event, outcome = self.answer.event, self.answer.outcome
        if not outcome.notes:
            return self.reply
        return self._request.encode(Answer(event, outcome.replace(notes=())))

    @property
    def refusal(self) -> str | None:
        """Why a call or prompt must not go ahead if the client cannot read the reply."""
        answer = self.answer
        if isinstance(answer.event, ResultEvent) or not is_guarded(type(answer.event)):
            return None
        rewritten = "A plugin rewrote this call." if answer.new_input is not None else None
        return answer.reason or rewritten


def load(
    options: Options, project_dir: str, *, thorough: bool = False, watcher: Watcher | None = None
) -> Hooks:
    points = scan_cached(thorough=thorough)
    setup = Setup(options.config, project_dir, options.enable, options.disable, points, watcher=watcher)
    hooks = hooks_from(setup)
    if setup.untrusted is not None:
        engine_of(hooks).load_notices.append(f"{setup.untrusted} Until then they are ignored.")
    return hooks


def answer(request: Request, hooks: Hooks) -> Reply:
    """One `Hooks` may answer any number of requests, each as a new process would."""
    if request.problem is not None:
        return Reply(request, Answer.failed(request.events[0], explain(request.problem)))
    engine = engine_of(hooks)
    notices = list(engine.load_notices)
    engine.load_notices.clear()  # or the first event would use them up
    try:
        judged = unwritable.tolerate(request, hooks, lambda: judge(request, _left_to_us(request, hooks)))
    finally:
        engine.load_notices[:0] = notices
    if judged.event.dry_run:
        return Reply(request, _answer_probe(hooks, judged))
    if notices and not _said_before(request, hooks, notices):
        notes = (*(Note(text, "notice", US) for text in notices), *judged.outcome.notes)
        judged = Answer(judged.event, judged.outcome.replace(notes=notes))
    return Reply(request, judged)


def _left_to_us(request: Request, hooks: Hooks) -> Hooks:
    """An app that drives the client through the Python Agent SDK may run some of the same plugins."""
    event = request.events[0]
    if os.environ.get("CLAUDE_CODE_ENTRYPOINT") != "sdk-py" or event.dry_run:
        return hooks
    from tenterhook.hosts._sdk_copy import unclaimed

    return unclaimed(hooks, request.payload, event)


def _said_before(request: Request, hooks: Hooks, notices: list[str]) -> bool:
    """Notices from loading would come up at every event. Once a prompt is enough."""
    event = request.events[0]
    with request.client.memory(hooks, event) as memory:
        earlier, memory["notices"] = memory.get("notices"), notices
    return earlier == notices and not isinstance(event, SessionStart | UserPromptSubmit)


def _answer_probe(hooks: Hooks, judged: Answer) -> Answer:
    """`doctor`'s probe is always blocked. The reason tells it how things stand in this installation."""
    impls = [impl for impl in engine_of(hooks).registry.impls if not impl.is_shadowed]
    gates = dict.fromkeys(impl.plugin for impl in impls if impl.hook in ("rewrite_input", "pre_tool_use"))
    return Answer.failed(judged.event, "\n".join(judged.outcome.errors) or PROBE_REASON + ", ".join(gates))
