"""Puts a request to the plugins, makes up for what its client cannot do, and remembers the verdict."""

import hashlib
import os
import tempfile
import time
from collections import deque
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, NamedTuple

from tenterhook import _stores
from tenterhook._engine.engine import KERNEL, Watcher
from tenterhook._events import Event, PreToolUse, ResultEvent, SessionStart, ToolEvent, UserPromptSubmit
from tenterhook._hooks import Hooks, engine_of, hooks_from, hooks_without
from tenterhook._hookspecs import is_guarded
from tenterhook._loading import discovery
from tenterhook._loading.setup import Setup
from tenterhook._outcome import Note, Outcome
from tenterhook._process.approvals import CallApproval, call_as_text, handle_approve_prompt
from tenterhook._process.handover import REMEMBER_SECONDS
from tenterhook._process.leaks import LeakHold
from tenterhook._process.request import PROBE_REASON, HookFlags, Reply, Request
from tenterhook.files import data_dir, private_dir
from tenterhook.hosts import Answer, Client, _sdk_copy
from tenterhook.hosts._client import with_notes

MAX_REMEMBERED = 64
_UNWRITABLE = (
    "{} is not a writable folder. Calls are still judged, but what belongs there, such as "
    "checkpoints and the audit log, is not kept. Make it writable, or set XDG_STATE_HOME to one that is."
)


class Judgement(NamedTuple):
    """The answer to a request, and its encoding."""

    answer: Answer
    reply: Reply

    @property
    def refusal(self) -> str | None:
        """Why a call or prompt must not go ahead if the client cannot read the reply."""
        answer = self.answer
        if isinstance(answer.event, ResultEvent) or not is_guarded(type(answer.event)):
            return None
        rewritten = "A plugin rewrote this call." if answer.new_input is not None else None
        return answer.reason or rewritten


def load(
    options: HookFlags, project_dir: str, watcher: Watcher | None = None
) -> tuple[Hooks, dict[str, bool]]:
    """Load the plugins. Return them, and whether each file that the loader looked for was there."""
    setup = Setup(
        options.config, project_dir, options.enable, options.disable, watcher=watcher, workstation=True
    )
    if watcher is not None:  # or the last plugin would be blamed for another's error
        watcher.starting("loading the plugins")
    hooks = hooks_from(setup)
    if setup.untrusted is not None:
        engine_of(hooks).load_notices.append(f"{setup.untrusted} Until then they are ignored.")
    return hooks, setup.looked_for


def answer(request: Request, hooks: Hooks) -> Judgement:
    """Judge a request. One `Hooks` may answer any number of them, each as a new process would."""
    event = request.events[0]
    if request.problem is not None:
        return failure(request, request.problem)
    engine = engine_of(hooks)
    notices = list(engine.load_notices)
    engine.load_notices.clear()  # or the first event would use them up
    try:
        judged = _answer_probe(request, hooks) if event.dry_run else _judge(request, hooks)
    finally:
        engine.load_notices[:0] = notices
    if not event.dry_run:
        if notices and not _was_said_before(request, hooks, notices):
            judged = _replace_notes(
                judged, *(Note(text, "notice", KERNEL) for text in notices), *judged.outcome.notes
            )
        judged = request.client.carry_over(hooks, judged)
    return Judgement(judged, request.encode(judged))


def failure(request: Request, cause: str) -> Judgement:
    """Make the safe verdict, for when the plugins give none."""
    failed = request.failed(cause)
    return Judgement(failed, request.encode(failed))


def _answer_probe(request: Request, hooks: Hooks) -> Answer:
    """Block `doctor`'s probe, with a reason that tells it how things stand in this installation."""
    judged = _judge_events(request, hooks)
    # Our workstation defaults judge a few calls for their own ends. Alone, they are no gate.
    points = discovery.scan(discovery.WORKSTATION_GROUP)
    helpers = {point.name for point in points if point.distribution == "tenterhook"}
    impls = [impl for impl in engine_of(hooks).registry.impls if not impl.is_shadowed]
    impls = [impl for impl in impls if impl.plugin not in helpers]
    gates = dict.fromkeys(impl.plugin for impl in impls if impl.hook in ("rewrite_input", "pre_tool_use"))
    return Answer.failed(judged.event, "\n".join(judged.outcome.errors) or PROBE_REASON + ", ".join(gates))


def _was_said_before(request: Request, hooks: Hooks, notices: list[str]) -> bool:
    """Say whether the person has had these notices from loading. Once a prompt is enough."""
    event = request.events[0]
    with request.client.memory(hooks, event) as memory:
        earlier, memory["notices"] = memory.get("notices"), notices
    return earlier == notices and not isinstance(event, SessionStart | UserPromptSubmit)


def _replace_notes(answer: Answer, *notes: Note) -> Answer:
    """Return an answer with these notes in place of its own."""
    return Answer(answer.event, answer.outcome.replace(notes=notes))


def _judge(request: Request, hooks: Hooks) -> Answer:
    event = request.events[0]
    unwritable = _stores.unwritable_path(data_dir())
    can_remember = unwritable is None or _use_temporary_store(hooks)
    ours = hooks
    if os.environ.get("CLAUDE_CODE_ENTRYPOINT") == "sdk-py":  # the app may run some of the same plugins
        ours = _sdk_copy.unclaimed(hooks, request.payload, event)
    judged = _judge_events(request, ours)
    if unwritable is None:
        return judged

    # One notice in a session stands for all that the plugins have to say about that folder.
    outcome = judged.outcome
    notes = [
        note
        for note in outcome.notes
        if note.kind not in ("error", "notice") or unwritable not in note or note == outcome.reason
    ]
    with request.client.memory(hooks, event) as memory:
        was_told, memory["unwritable"] = memory.get("unwritable"), True
    if not was_told and (can_remember or isinstance(event, SessionStart | UserPromptSubmit)):
        notes.insert(0, Note(_UNWRITABLE.format(unwritable), "notice", KERNEL))
    return _replace_notes(judged, *notes)


def _judge_events(request: Request, hooks: Hooks) -> Answer:
    """Dispatch each event that the payload stands for. The strictest outcome counts."""
    client = request.client
    calls: list[ToolEvent] = [event for event in request.events if isinstance(event, PreToolUse)]
    cannot_ask = calls and not client.can_ask(request.payload)
    approval = CallApproval(request, hooks, calls) if cannot_ask else None
    answers = []
    for event in request.events:
        hold = LeakHold(request, hooks, event)
        proceed = partial(_dispatch, request, hooks, approval, hold)
        outcome = hold.dispatch(partial(client.dispatch, hooks, event, proceed))
        answers.append(Answer(event, outcome))
        if outcome.decision == "block" and not isinstance(event, ResultEvent):
            break
    answer = _merge(answers)
    if approval is not None and answer.outcome.decision == "ask":
        finals = [each.outcome.tool_input for each in answers]
        return Answer(answer.event, approval.offer(answer.outcome, finals))
    return answer


def _dispatch(
    request: Request,
    hooks: Hooks,
    approval: CallApproval | None,
    hold: LeakHold,
    event: Event,
    *,
    rewritten: Sequence[Note] | None = None,
) -> Outcome:
    """Put one event to the plugins. With `rewritten`, the rewrites have run already, and said this."""
    if isinstance(event, PreToolUse):
        return _dispatch_call(request, hooks, approval, event)
    if event.metadata.get("attached"):  # the model made no call, so there is none to object to
        impls = engine_of(hooks).registry.impls
        hooks = hooks_without(hooks, [impl for impl in impls if impl.hook == "post_tool_use"])
    elif rewritten:
        complete, hooks = engine_of(hooks).for_observers, hooks_without(hooks, [])
        engine_of(hooks).for_observers = lambda ours: with_notes(complete(ours), *rewritten)
    rewrite = rewritten is None
    if not isinstance(event, UserPromptSubmit):
        return hooks.dispatch(event, rewrite=rewrite)
    outcome = hooks.dispatch(
        event,
        rewrite=rewrite,
        veto=lambda draft: hold.veto() or request.client.veto(request.payload, Answer(event, draft)),
    )
    return outcome if hold.is_approved else handle_approve_prompt(request, hooks, event, outcome)


def _dispatch_call(
    request: Request, hooks: Hooks, approval: CallApproval | None, event: PreToolUse
) -> Outcome:
    """Dispatch a call. Where the client cannot apply a rewrite, ask the model to make the new call.

    That call is judged but not rewritten again, or a plugin that adds a prefix would never be content.
    """
    client, payload = request.client, request.payload
    was_suggested = False
    if hooks.implements("rewrite_input"):
        with client.memory(hooks, event) as memory:
            was_suggested = memory.pop(
                client.fingerprint(event.cwd, event.tool_name, event.tool_input), False
            )

    def suggest(tool_input: object) -> None:
        with client.memory(hooks, event) as memory:
            memory[client.fingerprint(event.cwd, event.tool_name, tool_input)] = True

    def veto(outcome: Outcome) -> str | None:
        answer = Answer(event, outcome)
        if reason := client.veto(payload, answer) or (approval and approval.veto(event, outcome)):
            return reason
        if answer.new_input is None or (len(request.events) == 1 and client.can_rewrite(payload, answer)):
            return None
        suggest(answer.new_input)
        wanted = call_as_text(event.tool_name, answer.new_input)
        question = f"{answer.reason}\n\n" if answer.reason else ""
        advice = "A plugin rewrote this call, so it did not run. Make it again with exactly this:"
        return f"{question}{advice}\n{wanted}"

    ask = (lambda outcome: True) if approval is not None and approval.given else None
    outcome = hooks.dispatch(event, ask=ask, rewrite=not was_suggested, veto=veto)
    if was_suggested and outcome.decision == "ask":  # it comes back once it is approved
        suggest(event.tool_input)
    return outcome


def _merge(answers: list[Answer]) -> Answer:
    if len(answers) == 1:
        return answers[0]
    strictest = max(answers, key=_strictness)
    event, outcome = strictest.event, strictest.outcome
    notes = {(note, note.kind, note.plugin): note for each in answers for note in each.outcome.notes}
    outcome = outcome.replace(notes=tuple(notes.values()))
    if outcome.decision == "ask":  # one yes answers them all, so the person must hear them all
        questions = (each.reason for each in answers if each.reason)
        outcome = outcome.replace(reason="\n".join(dict.fromkeys(questions)))
    if isinstance(event, ResultEvent) and any(each.new_output is not None for each in answers):
        outcome = outcome.replace(output=_join_outputs(answers))
    return Answer(event, outcome)


def _strictness(answer: Answer) -> tuple[bool, ...]:
    outcome = answer.outcome
    return outcome.halt, outcome.decision == "block", outcome.decision == "ask", outcome.decision == "pass"


def _join_outputs(answers: list[Answer]) -> str:
    """Join the rewrites of a result, whose events each have all or part of its text. The first counts."""
    texts: dict[str, str] = {}
    for answer in answers:
        assert isinstance(answer.event, ResultEvent)
        old = answer.event.output
        if texts.get(old, old) == old:
            texts[old] = answer.outcome.output or ""
    return "\n".join(filter(None, dict.fromkeys(texts.values())))


# A data folder that cannot be written, as in a client's sandbox.


def unwritable_warning() -> str | None:
    """Return what to tell the person if the data folder cannot be written."""
    path = _stores.unwritable_path(data_dir())
    return None if path is None else _UNWRITABLE.format(path)


def _use_temporary_store(hooks: Hooks) -> bool:
    """Move the default store among the temporary files. Return whether state can be kept."""
    engine = engine_of(hooks)
    if isinstance(engine.store, _stores.FileStore):
        try:
            engine.store = store = _TemporaryStore()
        except OSError:
            return False
        engine.config_paths += (store.folder,)  # it holds approvals, so the gate must guard it
    return True


class _TemporaryStore:
    """Keeps state in a private folder among the temporary files, which a sandbox leaves writable."""

    def __init__(self) -> None:
        name = f"tenterhook-{Client.fingerprint(os.getuid(), data_dir())[:16]}"
        self.folder = private_dir(os.path.join(tempfile.gettempdir(), name))
        found = os.lstat(self.folder)
        if found.st_uid != os.geteuid() or found.st_mode & 0o077:  # anyone can take a name there
            raise PermissionError(f"{self.folder} is not private")

    def open(self, session_id: str, owner: str) -> AbstractContextManager[dict[str, Any]]:
        return _stores.edit(os.path.join(self.folder, f"{Client.fingerprint(session_id, owner)}.json"))


# Two entries, one verdict.


class _Remembered(NamedTuple):
    time: float
    digests: set[bytes]
    entries: set[tuple[str, str]]
    """Those that have had it. If one of them sends the payload again, the call was really made again."""
    answer: Answer


class RecentVerdicts:
    """Keeps the latest decisions, for a second settings entry that is sent the same events."""

    def __init__(self) -> None:
        self._recent: deque[_Remembered] = deque(maxlen=MAX_REMEMBERED)

    def remember(self, request: Request, verdict: Judgement) -> None:
        judged = verdict.answer
        digests = {_digest(request)}
        if judged.new_input is not None or judged.new_output is not None or judged.outcome.prompt:
            digests.add(_digest(request, judged))  # some clients give the next entry what we rewrote
        self._recent.append(_Remembered(time.monotonic(), digests, {_entry(request)}, judged))

    def repeat(self, request: Request) -> Judgement | None:
        """Return the verdict for another entry's copy of an event, or None for a new event."""
        self.forget_old()
        entry = _entry(request)
        if unseen := [each for each in self._recent if entry not in each.entries]:
            digest = _digest(request)
            for each in unseen:
                if digest in each.digests:
                    each.entries.add(entry)
                    decision = _without_what_was_said(each.answer)
                    return Judgement(decision, request.encode(decision))
        return None

    def forget_old(self) -> None:
        while self._recent and time.monotonic() - self._recent[0].time > REMEMBER_SECONDS:
            self._recent.popleft()


def _without_what_was_said(answer: Answer) -> Answer:
    """Keep what guards: a block or a rewrite. An objection to a result only speaks, so it goes too."""
    outcome = answer.outcome.replace(notes=())
    if isinstance(answer.event, ResultEvent) and not outcome.halt:
        outcome = outcome.replace(decision="pass", reason=None, plugin=None)
    return Answer(answer.event, outcome)


def _entry(request: Request) -> tuple[str, str]:
    return request.options.host, request.options.entry


def _digest(request: Request, answer: Answer | None = None) -> bytes:
    identity = request.client.identity(request.payload, answer) or request.raw
    return hashlib.sha256(request.client.name.encode() + identity).digest()
