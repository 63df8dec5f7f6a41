"""Keeps a conversation from the model while it holds a secret that the client could not mask.

That takes a client with a `results_event`, where the turn can end before the model reads the results. They
stay in the conversation, so whatever else would send it is refused until the person types the code.
No client says which session a fork was made from, so a fork takes on every hold in its project.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from tenterhook._engine.engine import KERNEL
from tenterhook._events import Event, PreCompact, SessionStart, StopEvent, UserPromptSubmit
from tenterhook._hooks import Hooks
from tenterhook._outcome import Note, Outcome
from tenterhook._process.approvals import new_code, typed_code
from tenterhook._process.request import Request
from tenterhook.hosts import Answer
from tenterhook.hosts._client import with_notes

_KEY = "leak"


class LeakHold:
    """A session's hold, as one event finds it. It keeps the secrets' names, and never their values."""

    def __init__(self, request: Request, hooks: Hooks, event: Event) -> None:
        self._client, self._hooks, self._event = request.client, hooks, event
        self._is_results_event = self._client.event_name(request.payload) == self._client.results_event
        self._held: dict[str, Any] = {}
        may_send = self._is_results_event or isinstance(event, UserPromptSubmit | PreCompact | StopEvent)
        # The mod only has a prompt rewritten. The settings hook that follows takes the code.
        if self._client.results_event and may_send and not event.metadata.get("mod"):
            self._held = self._read()

    def dispatch(self, proceed: Callable[[], Outcome]) -> Outcome:
        """Put the event to the plugins with `proceed`, unless that could send what is held."""
        event = self._event
        if self._is_results_event:
            return self._end_turn() if self._held else Outcome()
        if self._client.results_event and isinstance(event, SessionStart) and event.source == "fork":
            with self._holds_in_project() as holds:
                names = [name for held in holds.values() for name in held]
            if names:
                self._begin(names, is_fork=True)
        if self._held and isinstance(event, PreCompact):
            return Outcome(decision="block", reason=self._refusal(), plugin=KERNEL)
        if self._held and isinstance(event, StopEvent):
            if self._held["has_ended_turn"] or self._held["agent_id"] != event.agent_id:
                return Outcome()  # no plugin may send the agent back to work
            # The client skipped `results_event`, as with an older release's entries.
            notice = self._release("The turn did not end in time, and the model has read")
            return with_notes(proceed(), notice)
        outcome = proceed()
        if self.is_approved and not outcome.blocked:
            context = (
                f"The person lets you go on. A result above holds {self._names}: never use or repeat them."
            )
            return with_notes(outcome, self._release("The model now reads"), Note(context, "context", KERNEL))
        if self._client.results_event and Answer(event, outcome).is_unreplaced and outcome.secrets:
            return outcome.replace(halt=True) if self._begin(outcome.secrets) else outcome
        return outcome

    @property
    def is_approved(self) -> bool:
        """Whether this event is the person's prompt with the hold's code."""
        event = self._event
        if not (self._held and isinstance(event, UserPromptSubmit)):
            return False
        return bool(typed_code(self._client, event) == self._held["code"])

    def veto(self) -> str | None:
        """Give the reason to refuse a prompt."""
        return self._refusal() if self._held and not self.is_approved else None

    @property
    def _names(self) -> str:
        return ", ".join(self._held["names"])

    def _refusal(self) -> str:
        where = "In a session of which this may be a fork, a" if self._held.get("is_fork") else "A"
        return (
            f"{where} call printed secrets that {self._client.title} could not mask: {self._names}. "
            "tenterhook is keeping this conversation from the model.\n"
            "To go on without them, clear the conversation. "
            f"To send them to the model, and rotate them afterwards, type: approve {self._held['code']}\n"
            f"To have such output masked from now on, run `tenterhook install {self._client.name}` "
            "and then `tenterhook doctor`."
        )

    def _begin(self, names: Sequence[str], *, is_fork: bool = False) -> bool:
        """Start the hold, or add to it. Return False if the store cannot keep it."""
        with self._client.memory(self._hooks, self._event) as memory:
            earlier = memory.get(_KEY, {"names": [], "has_ended_turn": is_fork, "is_fork": is_fork})
            memory[_KEY] = {
                **earlier,
                "names": list(dict.fromkeys([*earlier["names"], *names])),
                "code": new_code(),  # a code stands for the names that were shown with it
                "agent_id": self._event.agent_id,
            }
        if not is_fork:
            with self._holds_in_project() as holds:
                holds[self._event.session_id] = memory[_KEY]["names"]
        return bool(self._read())

    def _end_turn(self) -> Outcome:
        with self._client.memory(self._hooks, self._event) as memory:
            memory.get(_KEY, {}).update(has_ended_turn=True)
        notice = Note(self._refusal(), "notice", KERNEL)  # a headless client does not show the reason
        return Outcome(decision="block", reason="A result holds secrets.", plugin=KERNEL, notes=(notice,))

    def _release(self, what_happens: str) -> Note:
        with self._client.memory(self._hooks, self._event) as memory:
            memory.pop(_KEY, None)
        with self._holds_in_project() as holds:
            holds.pop(self._event.session_id, None)
        return Note(f"{what_happens} these secrets, so rotate them: {self._names}", "notice", KERNEL)

    def _holds_in_project(self) -> AbstractContextManager[dict[str, Any]]:
        """Open the names that each of the project's sessions holds."""
        name = f"holds-{self._client.fingerprint(self._event.project_dir)}"
        return self._client.memory(self._hooks, self._event.replace(session_id=name))

    def _read(self) -> dict[str, Any]:
        with self._client.memory(self._hooks, self._event) as memory:
            return dict(memory.get(_KEY, {}))
