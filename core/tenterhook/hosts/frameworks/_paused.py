"""A call that waits for the person, perhaps until another process takes it up."""

from dataclasses import dataclass
from typing import Any

from tenterhook._errors import TenterhookError
from tenterhook._model.outcome import Note, Outcome
from tenterhook.hosts.frameworks._session import Session

Json = dict[str, Any]

FORMAT_VERSION = 1
OWNER = "paused_calls"
_FIELDS = (
    "decision",
    "reason",
    "plugin",
    "halt",
    "answer",
    "tool_name",
    "tool_input",
    "output",
    "tool_response",
)


@dataclass
class Paused:
    name: str
    arguments: Json
    """Before rewrites, and under the app's names."""
    outcome: Outcome
    """An open question, or a settled outcome if the tool itself paused."""


def pack(outcome: Outcome) -> Json:
    """A call's outcome as plain data. Whoever can write this can pass the gates, so keep it from clients."""
    fields = {name: getattr(outcome, name) for name in _FIELDS}
    notes = [[str(note), note.kind, note.plugin] for note in outcome.notes]
    return {"version": FORMAT_VERSION, "outcome": {**fields, "notes": notes}}


def unpack(data: Json) -> Outcome:
    if data["version"] != FORMAT_VERSION:
        raise TenterhookError(f"A paused call has format version {data['version']}. Upgrade tenterhook.")
    fields = data["outcome"]
    return Outcome(**{**fields, "notes": tuple(Note(*note) for note in fields["notes"])})


async def keep_paused(session: Session, calls: dict[str, Paused]) -> None:
    """Store calls by their ids. A store that fails is reported, and they will be judged afresh."""
    try:
        async with session.state(OWNER) as state:
            kept = state.setdefault("calls", {})
            for call_id, call in calls.items():
                kept[call_id] = {"name": call.name, "arguments": call.arguments, **pack(call.outcome)}
    except (OSError, TenterhookError) as error:
        session.guard.warn(f"A paused call could not be stored, so it will be judged afresh: {error}")


async def take_paused(session: Session, *call_ids: str) -> dict[str, Paused]:
    """Those of these calls that are stored. Each is given out once, so that a replay meets the gates.

    Of any other, pass the arguments that the person saw to `Call.judge`.
    """
    try:
        async with session.state(OWNER) as state:
            kept = state.get("calls", {})
            found = {call_id: kept[call_id] for call_id in call_ids if call_id in kept}
            taken = {
                key: Paused(data["name"], data["arguments"], unpack(data)) for key, data in found.items()
            }
            state["calls"] = {call_id: data for call_id, data in kept.items() if call_id not in taken}
    except (OSError, TenterhookError) as error:
        session.guard.warn(f"Paused calls could not be read, so they are judged afresh: {error}")
        return {}
    return taken
