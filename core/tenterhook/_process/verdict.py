"""One request's way through the plugins, with what a client cannot do made safe."""

from __future__ import annotations

from functools import partial

from tenterhook._events import Event, PreToolUse, ResultEvent, ToolEvent, UserPromptSubmit
from tenterhook._hooks import Hooks
from tenterhook._outcome import Outcome
from tenterhook._process import approvals
from tenterhook._process.request import Request
from tenterhook.hosts import Answer


def judge(request: Request, hooks: Hooks) -> Answer:
    """One call may stand for several events. The sternest outcome counts, so an allow needs them all."""
    client = request.client
    calls: list[ToolEvent] = [event for event in request.events if isinstance(event, PreToolUse)]
    cannot_ask = calls and not client.can_ask(request.payload)
    approval = approvals.Approval(request, hooks, calls) if cannot_ask else None
    answers = []
    for event in request.events:
        outcome = client.dispatch(hooks, event, partial(_dispatch, request, hooks, approval))
        answers.append(Answer(event, outcome))
        if outcome.decision == "block" and not isinstance(event, ResultEvent):
            break
    answer = _merged(answers)
    if approval is not None and answer.outcome.decision == "ask":
        finals = [each.outcome.tool_input for each in answers]
        return Answer(answer.event, approval.offer(answer.outcome, finals))
    return answer


def _dispatch(request: Request, hooks: Hooks, approval: approvals.Approval | None, event: Event) -> Outcome:
    if isinstance(event, PreToolUse):
        return _dispatch_call(request, hooks, approval, event)
    if not isinstance(event, UserPromptSubmit):
        return hooks.dispatch(event)
    outcome = hooks.dispatch(
        event, veto=lambda draft: request.client.veto(request.payload, Answer(event, draft))
    )
    return approvals.hear(request, hooks, event, outcome)


def _dispatch_call(
    request: Request, hooks: Hooks, approval: approvals.Approval | None, event: PreToolUse
) -> Outcome:
    """Where a client cannot apply a rewrite, the model is asked to make the new call.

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
        wanted = approvals.as_text(event.tool_name, answer.new_input)
        question = f"{answer.reason}\n\n" if answer.reason else ""
        advice = "A plugin rewrote this call, so it did not run. Make it again with exactly this:"
        return f"{question}{advice}\n{wanted}"

    ask = (lambda outcome: True) if approval is not None and approval.given else None
    outcome = hooks.dispatch(event, ask=ask, rewrite=not was_suggested, veto=veto)
    if was_suggested and outcome.decision == "ask":  # it comes back once it is approved
        suggest(event.tool_input)
    return outcome


def _merged(answers: list[Answer]) -> Answer:
    if len(answers) == 1:
        return answers[0]
    sternest = max(answers, key=_sternness)
    event, outcome = sternest.event, sternest.outcome
    notes = {(note, note.kind, note.plugin): note for each in answers for note in each.outcome.notes}
    outcome = outcome.replace(notes=tuple(notes.values()))
    if outcome.decision == "ask":  # one yes answers them all, so the person must hear them all
        questions = (each.reason for each in answers if each.reason)
        outcome = outcome.replace(reason="\n".join(dict.fromkeys(questions)))
    if isinstance(event, ResultEvent) and any(each.new_output is not None for each in answers):
        outcome = outcome.replace(output=_joined_output(answers))
    return Answer(event, outcome)


def _sternness(answer: Answer) -> tuple[bool, ...]:
    outcome = answer.outcome
    return outcome.halt, outcome.decision == "block", outcome.decision == "ask", outcome.decision == "pass"


def _joined_output(answers: list[Answer]) -> str:
    """The events of one result have the same text, or each a part of it. A text's first rewrite counts."""
    texts: dict[str, str] = {}
    for answer in answers:
        assert isinstance(answer.event, ResultEvent)
        old = answer.event.output
        if texts.get(old, old) == old:
            texts[old] = answer.outcome.output or ""
    return "\n".join(filter(None, dict.fromkeys(texts.values())))
