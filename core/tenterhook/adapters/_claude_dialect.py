"""Claude Code's protocol, as one object."""

from typing import Any

from tenterhook import Event, Outcome
from tenterhook.hosts import _shared, claude_code


class Answer:
    def __init__(self, event: Event, outcome: Outcome) -> None:
        self.event, self.outcome = event, outcome

    @classmethod
    def failed(cls, event: Event, cause: str) -> "Answer":
        return cls(event, _shared.failed(event, cause))


class ClaudeCode:
    events = claude_code.EVENTS
    read = staticmethod(claude_code.events)

    def reply(self, payload: Any, answer: Answer) -> Any:
        return claude_code.reply(payload, answer.event, answer.outcome)

    def shortfalls(self, answer: Answer) -> list[str]:
        return claude_code.shortfalls(answer.event, answer.outcome)

    def veto(self, payload: Any, answer: Answer) -> str | None:
        rewritten = answer.outcome.prompt not in (None, getattr(answer.event, "prompt", None))
        return f"A plugin rewrote the prompt. Send this: {answer.outcome.prompt}" if rewritten else None
