"""Putting back what one call changed or deleted."""

from __future__ import annotations

import os
import stat
import time

from tenterhook import TenterhookError

from .changes import fill_in
from .git import names_in
from .journal import Call, Journal, undone
from .store import Store
from .workspace import Survey, Version, Workspace, blob_id, parents_of

# One name, so that the next undo takes over what a killed one left.
DRAFT = ".tenterhook-undo"


def history(store: Store, workspace: Workspace, journal: Journal) -> list[Call]:
    """The calls that changed files, and the undos, newest first."""
    calls = journal.closed_calls()
    for call in journal.open_calls():
        try:
            fill_in(call, store, workspace)
        except (OSError, TenterhookError) as error:
            journal.damaged.append(f"checkpoint {call.id} cannot be read: {error}")
        else:
            calls += [call] if call.names else []
    return sorted(calls, key=lambda call: -call.id)


def latest_to_undo(calls: list[Call]) -> Call | None:
    """Not one that only created files, nor one that the person may have refused."""
    done = undone(calls)
    wanted = (call for call in calls if call.undoes is None and call.id not in done)
    return next((call for call in wanted if call.earlier and not call.asked), None)


class Plan:
    """What undoing a call would do to the workspace as it is now."""

    def __init__(self, call: Call, store: Store, workspace: Workspace) -> None:
        self.call = call
        self._store = store
        self._workspace = workspace
        self.restored = {
            name: old for name, old in sorted(call.earlier.items()) if not workspace.has(name, old)
        }
        self.in_the_way = self._what_is_in_the_way()
        self.replaced: Survey = workspace.walk(self.in_the_way)
        # The gate knew of secrets that only its settings name.
        known = store.state.get("refused", {})
        self.refused = {name: known[name] for name in self.replaced.files if known.get(name) == "is a secret"}
        self.refused |= self.replaced.refused | dict.fromkeys(self.replaced.disposable, "is build output")

    def _what_is_in_the_way(self) -> set[str]:
        folders = {parent for name in self.restored for parent in parents_of(name)}
        folders.update(name for name, old in self.restored.items() if stat.S_ISDIR(old.mode))
        present = {
            name: now for name in folders.union(self.restored) if (now := self._workspace.status(name))
        }
        return {name for name, now in present.items() if not (name in folders and stat.S_ISDIR(now.st_mode))}

    def carry_out(self) -> Call:
        """Save what is in the way and record the undo first, so that a kill at any point loses nothing."""
        journal = Journal(self._store)
        self._check_objects()
        undo = Call(text=f"undo {self.call.id}", undoes=self.call.id, started=time.time())
        undo.changed = self._save_replaced()
        for name in self.restored.keys() - undo.changed.keys():
            if now := self._workspace.status(name):  # a folder whose mode changes
                undo.changed[name] = Version(now.st_mode)
            else:
                undo.created.append(name)
        journal.close(self.call)
        journal.number(undo)
        journal.close(undo)
        self._put_back()
        undo.finished = True
        journal.close(undo)
        return undo

    def _check_objects(self) -> None:
        for name, old in self.restored.items():
            if old.blob and not self._store.has_object(old.blob):
                raise TenterhookError(f"The store has lost its copy of {name}, so nothing was undone.")

    def _save_replaced(self) -> dict[str, Version]:
        store, files = self._store, self.replaced.files
        saved = {name: Version(status.st_mode) for name, status in self.replaced.folders.items()}
        if not files:
            return saved
        store.remove("undo-index", "undo-index.lock")
        git = store.git.using(GIT_INDEX_FILE=store.path("undo-index"))
        git.run("update-index", "-z", "--add", "--stdin", names=files)
        for line in names_in(git.run("ls-files", "-z", "--stage")):
            summary, _, name = line.partition("\t")
            is_link = stat.S_ISLNK(files[name].st_mode)
            saved[name] = Version(stat.S_IFLNK if is_link else files[name].st_mode, summary.split()[1])
        store.remove("undo-index")
        if missing := files.keys() - saved.keys():
            raise TenterhookError(f"{min(missing)} is in the way and cannot be saved, so nothing was undone.")
        if store.state:
            store.write("state.json", store.state | {"size": store.state["size"] + self.replaced.size})
        return saved

    def _put_back(self) -> None:
        path = self._workspace.path
        files = {name: old for name, old in self.restored.items() if not stat.S_ISDIR(old.mode)}
        # A file that gives way to a file is replaced in one step.
        for name in self.replaced.files.keys() - files.keys():
            os.unlink(path(name))
        for name in sorted(self.replaced.folders, reverse=True):
            os.rmdir(path(name))
        folders = {name: old for name, old in self.restored.items() if name not in files}
        for name, old in folders.items():
            os.makedirs(path(name), exist_ok=True)
            os.chmod(path(name), stat.S_IMODE(old.mode) | stat.S_IRWXU)
        with self._store.git.start(["cat-file", "--batch"]) as reader:
            assert reader.stdin and reader.stdout
            for name, old in files.items():
                os.write(reader.stdin.fileno(), f"{old.blob}\n".encode())
                header = reader.stdout.readline().split()
                content = reader.stdout.read(int(header[2]) + 1)[:-1] if len(header) == 3 else None
                if content is None or blob_id(content) != old.blob:
                    raise TenterhookError(
                        f"The store's copy of {name} is damaged, so the undo stopped there."
                    )
                _write(path(name), content, old.mode)
        for name, old in reversed(folders.items()):
            os.chmod(path(name), stat.S_IMODE(old.mode))


def _write(path: str, content: bytes, mode: int) -> None:
    folder = os.path.dirname(path)
    draft = os.path.join(folder, DRAFT)
    os.makedirs(folder, exist_ok=True)
    if os.path.lexists(draft):
        os.unlink(draft)
    try:
        if stat.S_ISLNK(mode):
            os.symlink(content, draft)
        else:
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                file.write(content)
            os.chmod(draft, stat.S_IMODE(mode))
        os.replace(draft, path)
    finally:
        if os.path.lexists(draft):
            os.unlink(draft)
