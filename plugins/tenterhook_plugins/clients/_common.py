"""Does the jobs that several clients share: finding a project, renaming fields, and filling protocol gaps."""

import dataclasses
import json
import os
import re
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from tenterhook import (
    Event,
    Hooks,
    Note,
    Notification,
    Outcome,
    PermissionRequest,
    PostToolUse,
    PostToolUseFailure,
    PreCompact,
    PreToolUse,
    SessionEnd,
    SessionStart,
    Stop,
    SubagentStart,
    SubagentStop,
    UserPromptSubmit,
)
from tenterhook.files import canonical, find_checkout
from tenterhook.hosts import Answer, Client

Json = dict[str, Any]
Proceed = Callable[..., Outcome]
ToolTable = dict[str, tuple[str, dict[str, str]]]
"""For each of a client's tools, our name for it, and ours for its fields."""

US = "tenterhook"
ATTACHED = {"attached": True}
"""The metadata of a result that the person brought in, such as an @file. It is rewritten and observed."""
_MAX_TAIL_BYTES = 4_000_000
FILE_TOOLS = ("Read", "Write", "Edit")
PLUGIN_ONLY_FIELDS = ("deletes", "edits")  # they change what plugins see of a file call, and not what it does
CLAUDE_EVENTS: Mapping[str, type[Event]] = {
    "SessionStart": SessionStart,
    "UserPromptSubmit": UserPromptSubmit,
    "PreToolUse": PreToolUse,
    "PermissionRequest": PermissionRequest,
    "PostToolUse": PostToolUse,
    "PostToolUseFailure": PostToolUseFailure,
    "Stop": Stop,
    "SessionEnd": SessionEnd,
    "SubagentStart": SubagentStart,
    "SubagentStop": SubagentStop,
    "PreCompact": PreCompact,
    "Notification": Notification,
}


def project_root() -> str:
    """Return the top of the checkout, wherever below it a session starts. Without one, this folder."""
    checkout = find_checkout(".")
    return checkout.root if checkout else canonical(".")


def project_folders() -> list[str]:
    """List the folders from here up to the top of the checkout."""
    here, root = Path(canonical(".")), project_root()
    return [str(folder) for folder in (here, *here.parents) if folder.is_relative_to(root)]


def nested(table: Any, *keys: str) -> Any:
    """Return a value from deep in some settings, or None if they have another shape."""
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table


def last_records(path: str, word: str, *, awaited: str = "", seconds: float = 0) -> Iterator[Any]:
    """Yield the JSON lines near a transcript's end that hold a word, newest first.

    A client writes its transcript late, so this first waits for the `awaited` text.
    """
    limit = time.monotonic() + seconds
    while awaited.encode() not in (tail := _tail(path)) and time.monotonic() < limit:
        time.sleep(0.02)
    end = len(tail)
    while (found := tail.rfind(word.encode(), 0, end)) >= 0:
        end = tail.rfind(b"\n", 0, found) + 1
        with suppress(ValueError):  # it may be half written
            yield json.loads(tail[end:].partition(b"\n")[0])


def _tail(path: str) -> bytes:
    if os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as file:
            file.seek(max(os.path.getsize(path) - _MAX_TAIL_BYTES, 0))
            return file.read()
    return b""


def rename_fields(given: Json, renames: Mapping[str, str], ignored: Collection[str] = ()) -> Json:
    """Give a tool's fields our names, and leave the `ignored` ones out.

    A field that already has one of the new names goes too. The client ignores it, so a gate must.
    """
    dropped = (*renames.values(), *ignored)
    return {renames.get(key, key): value for key, value in given.items() if key not in dropped}


def restore_fields(tool_input: Json, renames: Mapping[str, str]) -> Json:
    """Give a rewritten call's fields the client's names again."""
    theirs = {ours: name for name, ours in renames.items()}
    return {theirs.get(key, key): value for key, value in tool_input.items()}


def result_within(event: Event, tool: str, output: str, **fields: Any) -> PostToolUse:
    """Read a part of a prompt as a tool's result."""
    shared = {field.name: getattr(event, field.name) for field in dataclasses.fields(Event)}
    return PostToolUse(**shared | fields, tool_name=tool, output=output)


def screen_files(event: Event, text: str, heading: str, proceed: Proceed) -> tuple[str, list[Note]]:
    """Have the files in a prompt's text rewritten. Return the new text, and what the plugins said.

    A file runs from one match of `heading`, whose only group is its path, to the next.
    """
    parts, notes = re.split(f"({heading})", text), list[Note]()
    for index in range(3, len(parts), 3):
        path, parts[index - 1] = parts[index - 1], ""
        if parts[index].strip():
            tool_input = {"file_path": os.path.join(event.cwd, path)} if path else {}
            file = result_within(event, "Read", parts[index], tool_input=tool_input, metadata=ATTACHED)
            outcome = proceed(file)
            parts[index] = outcome.output or ""
            notes += outcome.notes
    return "".join(parts), notes


def refusal_for_commands(
    client: Client, hooks: Hooks, event: Event, proceed: Proceed, opening: str, shape: str
) -> Outcome | None:
    """Refuse a prompt, once, if a `!command` has left a secret in a conversation that we cannot change.

    Only the transcript tells of such a command, in a message that is `opening` and then the regex `shape`,
    whose groups are the command and its output.
    """
    if not hooks.implements("rewrite_output"):
        return None
    names: list[str] = []
    for record in last_records(event.transcript_path, opening):
        content = nested(record, "content") or nested(record, "payload", "content")
        text = nested(content[0], "text") if content and isinstance(content, list) else None
        if not (found := re.fullmatch(re.escape(opening) + shape, str(text), re.DOTALL)):
            continue
        with client.memory(hooks, event) as memory:
            if (key := client.fingerprint(record)[:16]) in memory.setdefault("commands", []):
                break
            memory["commands"].append(key)
        fields = {"tool_input": {"command": found[1]}, "metadata": ATTACHED, "replaceable": False}
        names += proceed(result_within(event, "Bash", found[2], **fields)).secrets
    reason = (
        f"Your !command printed secrets that {client.title} cannot mask: {', '.join(dict.fromkeys(names))}. "
        "To go on without them, clear the conversation. "
        "Any further prompt here sends them to the model, so rotate them if you send one."
    )
    return Outcome(decision="block", reason=reason, plugin=US) if names else None


def hold_notes(client: Client, hooks: Hooks, event: Event, kind: str, notes: Iterable[Note]) -> None:
    """Keep notes that this event's reply has no room for, until `release_notes`."""
    if pairs := [[str(note), note.plugin] for note in notes]:
        with client.memory(hooks, event) as memory:
            held = memory.setdefault(kind, [])
            held.extend(pair for pair in pairs if pair not in held)


def release_notes(
    client: Client, hooks: Hooks, event: Event, kind: Literal["context", "notice"], outcome: Outcome
) -> Outcome:
    """Put the notes that were held in front of an outcome's own."""
    with client.memory(hooks, event) as memory:
        held = [Note(text, kind, plugin) for text, plugin in memory.pop(kind, ())]
    return outcome.replace(notes=(*held, *outcome.notes))


def skip_follow_up(client: Client, hooks: Hooks, event: Event, proceed: Proceed) -> Outcome:
    """Dispatch an event, unless it is our feedback at a stop, which the client has submitted as a prompt.

    That must neither reset the cap on continuations nor approve a call.
    """
    key = f"feedback {event.agent_id or ''}"
    if isinstance(event, UserPromptSubmit):
        with client.memory(hooks, event) as memory:
            sent = memory.pop(key, None)
        # With two entries, a client may join their feedback or keep only one's.
        if sent and (lines := _line_fingerprints(event.prompt)) and lines <= set(sent):
            return Outcome()
    outcome = proceed(event)
    if isinstance(event, Stop | SubagentStop) and outcome.blocked:
        with client.memory(hooks, event) as memory:
            memory[key] = sorted(_line_fingerprints(Answer(event, outcome).feedback or ""))
    return outcome


def _line_fingerprints(text: str) -> set[str]:
    return {Client.fingerprint(line.strip())[:16] for line in text.splitlines() if line.strip()}
