"""For clients that submit a stop hook's feedback as if the person had typed it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from tenterhook import Event, Outcome, Stop, SubagentStop, UserPromptSubmit
from tenterhook.hosts import Answer, Client

if TYPE_CHECKING:
    from tenterhook import Hooks


def without_follow_ups(
    client: Client, hooks: Hooks, event: Event, proceed: Callable[[Event], Outcome]
) -> Outcome:
    """Dispatch an event, unless it is our own feedback, which must not reset the cap or approve a call."""
    key = f"feedback {event.agent_id or ''}"
    if isinstance(event, UserPromptSubmit) and hooks.implements("stop", "subagent_stop"):
        with client.memory(hooks, event) as memory:
            sent = memory.pop(key, None)
        # With two entries, a client may join their feedback or keep only one's.
        if sent and _lines(client, event.prompt) and _lines(client, event.prompt) <= set(sent):
            return Outcome()
    outcome = proceed(event)
    if isinstance(event, Stop | SubagentStop) and outcome.blocked:
        with client.memory(hooks, event) as memory:
            memory[key] = sorted(_lines(client, Answer(event, outcome).feedback or ""))
    return outcome


def _lines(client: Client, text: str) -> set[str]:
    return {client.fingerprint(line.strip())[:16] for line in text.splitlines() if line.strip()}
