"""Keeps a session going when the data folder cannot be written, as in a client's sandbox."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from tenterhook import _stores
from tenterhook._events import SessionStart, UserPromptSubmit
from tenterhook._hooks import Hooks, engine_of
from tenterhook._outcome import Note
from tenterhook._process.request import Request
from tenterhook._stores import FileStore
from tenterhook.files import data_dir, private_dir
from tenterhook.hosts import Answer, Client
from tenterhook.hosts._client import US


class TemporaryStore:
    """Keeps state in a private folder among the temporary files, which a sandbox leaves writable."""

    def __init__(self) -> None:
        import tempfile

        name = f"tenterhook-{Client.fingerprint(os.getuid(), data_dir())[:16]}"
        self.folder = private_dir(os.path.join(tempfile.gettempdir(), name))
        found = os.lstat(self.folder)
        if found.st_uid != os.geteuid() or found.st_mode & 0o077:  # anyone can take a name there
            raise PermissionError(f"{self.folder} is not private")

    def open(self, session_id: str, owner: str) -> AbstractContextManager[dict[str, Any]]:
        return _stores.edit(os.path.join(self.folder, f"{Client.fingerprint(session_id, owner)}.json"))


def obstacle() -> str | None:
    """Name the path that keeps us from writing in the data folder, if there is one."""
    try:
        return None if os.access(private_dir(data_dir()), os.W_OK) else data_dir()
    except OSError as error:
        return str(error.filename)


def warning(path: str) -> str:
    return (
        f"{path} is not a writable folder. Calls are still judged, but what belongs there, such as "
        "checkpoints and the audit log, is not kept. Make it writable, or set XDG_STATE_HOME to one that is."
    )


def tolerate(request: Request, hooks: Hooks, judge: Callable[[], Answer]) -> Answer:
    """Judge an event. One notice in a session stands for all complaints about an unwritable data folder."""
    event = request.events[0]
    if event.dry_run or (path := obstacle()) is None:
        return judge()
    can_remember = _move_state(hooks)
    answer = judge()
    outcome = answer.outcome
    notes = [
        note
        for note in outcome.notes
        if note.kind not in ("error", "notice") or path not in note or note == outcome.reason
    ]
    with request.client.memory(hooks, event) as memory:
        was_told, memory["unwritable"] = memory.get("unwritable"), True
    if not was_told and (can_remember or isinstance(event, SessionStart | UserPromptSubmit)):
        notes.insert(0, Note(warning(path), "notice", US))
    return Answer(answer.event, outcome.replace(notes=tuple(notes)))


def _move_state(hooks: Hooks) -> bool:
    """Returns whether state can be kept."""
    engine = engine_of(hooks)
    if isinstance(engine.store, FileStore):
        try:
            engine.store = store = TemporaryStore()
        except OSError:
            return False
        engine.config_paths += (store.folder,)  # it holds approvals, so the gate must guard it
    return True
