"""One conversation's events, other than those of a tool call."""

import json
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

from tenterhook._model.events import (
    Event,
    PostModelCall,
    PreModelCall,
    SessionStart,
    Stop,
    SubagentStop,
    UserPromptSubmit,
)
from tenterhook._model.outcome import Outcome
from tenterhook.hosts.frameworks._guard import Guard
from tenterhook.hosts.frameworks._stopped import StoppedError, halted, rejected


class Session:
    """Cheap to make, and keeps nothing itself.

    :param context: The framework's own, for a `metadata` function.
    :param blocking: For a sync caller, who passes each coroutine to `run_blocking`.
    :param fields: More fields for every event, such as `agent_id`.
    """

    def __init__(
        self, guard: Guard, session_id: str, *, context: object = None, blocking: bool = False, **fields: Any
    ) -> None:
        self.guard, self.blocking = guard, blocking
        self.fields = {
            **guard.fields(context, fields.pop("metadata", None)),
            "session_id": session_id,
            **fields,
        }

    async def dispatch(self, event: Event, **options: Any) -> Outcome:
        """The options are those of `Hooks.dispatch`."""
        if self.blocking:
            return self.guard.hooks.dispatch(event, notify=self.guard.notify, **options)
        return await self.guard.hooks.adispatch(event, notify=self.guard.notify, **options)

    async def fire(self, kind: type[Event], **fields: Any) -> Outcome:
        """Dispatch an event that has the session's fields and these."""
        return await self.dispatch(kind(**{**self.fields, **fields}))

    @asynccontextmanager
    async def state(self, owner: str) -> AsyncIterator[dict[str, Any]]:
        """`Hooks.state` for this session. It never stalls an event loop."""
        locked = self.guard.hooks.state(self.fields["session_id"], owner)
        if self.blocking:
            with locked as data:
                yield data
        else:
            async with locked as data:
                yield data

    async def start(self) -> list[str]:
        """Announce a new conversation. Returns context for the model."""
        return list(map(str, (await self.fire(SessionStart)).context))

    async def submit(self, prompt: str, *, source: str = "user") -> tuple[str, list[str]]:
        """The prompt to send in this one's place, and context for the model. May raise `StoppedError`."""
        outcome = await self.fire(UserPromptSubmit, prompt=prompt, source=source)
        if outcome.blocked:
            raise rejected(outcome)
        return outcome.prompt or "", list(map(str, outcome.context))

    async def before_model(self, model: str) -> None:
        """Raises `StoppedError` if the model must not be called."""
        if self.guard.hooks.implements("pre_model_call"):
            outcome = await self.fire(PreModelCall, model=model)
            if outcome.blocked:
                raise halted(outcome)

    async def after_model(
        self, model: str, text: str, input_tokens: int, output_tokens: int, structured: Sequence[Any] = ()
    ) -> tuple[str, list[Any]]:
        """The answer to hand on: its text, and its `structured` output as JSON data.

        Hooks read each piece of structured output as one more line of the text. If they leave of it
        something that is not JSON, this raises `StoppedError`.
        """
        if not self.guard.hooks.implements("rewrite_answer", "post_model_call"):
            return text, list(structured)
        lines = [json.dumps(piece, ensure_ascii=False) for piece in structured]
        whole = "\n".join([text, *lines] if text else lines)
        outcome = await self.fire(
            PostModelCall, model=model, text=whole, input_tokens=input_tokens, output_tokens=output_tokens
        )
        if outcome.text == whole:
            return text, list(structured)
        return _split(outcome, len(lines))

    async def stop(
        self, answer: str, *, continued: bool, messages: list[Any] | None = None, subagent: bool = False
    ) -> str | None:
        """What to send the agent back to work with, if anything. May raise `StoppedError`.

        :param continued: The agent has been sent back already for this prompt.
        :param subagent: The event is `SubagentStop`.
        """
        kind = SubagentStop if subagent else Stop
        outcome = await self.fire(
            kind, stop_hook_active=continued, last_assistant_message=answer, messages=messages
        )
        if outcome.blocked:
            return "\n\n".join([outcome.reason or "", *outcome.context])
        # At the cap on continuations the answer stands, and the person has been told that it falls short.
        is_capped = any(error.endswith(f"unfinished: {outcome.reason}") for error in outcome.errors)
        if outcome.halt and not is_capped:
            raise halted(outcome)
        return None


def _split(outcome: Outcome, pieces: int) -> tuple[str, list[Any]]:
    """A rewritten answer's text, and the JSON on its last lines."""
    lines = (outcome.text or "").split("\n")
    start = len(lines) - pieces
    try:
        return "\n".join(lines[:start]), [json.loads(lines[start + index]) for index in range(pieces)]
    except (ValueError, IndexError):
        plugin = next(note.plugin for note in reversed(outcome.notes) if note.kind in ("rewrite", "error"))
        reason = "what it left of the structured output is not JSON"
        raise StoppedError(f"{plugin} withheld the answer: {reason}", plugin, reason) from None
