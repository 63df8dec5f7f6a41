"""Saving the workspace as a git tree."""

from __future__ import annotations

import os
import stat
import time
from collections.abc import Collection
from typing import NamedTuple

from .eviction import make_room
from .git import Git, OutOfTimeError, names_in, only
from .index import Index
from .store import Store
from .workspace import Survey, Version, Workspace, lies_in, parents_of

USUAL_MODES = (0o100644, 0o100755)
# git compares times in whole seconds, so it can miss a change to a file that is younger than this.
UNSETTLED_SECONDS = 2
BYTES_FOR_TREES = 4096  # a guess, which eviction corrects


class Snapshot(NamedTuple):
    tree: str
    modes: dict[str, int]
    """Of every folder, and of the files whose mode git cannot express."""
    unsaved: dict[str, str]

    def versions(self, git: Git, roots: Collection[str]) -> dict[str, Version]:
        """The files and links at or below these names."""
        lines = names_in(git.run("ls-tree", "-r", "-z", self.tree, *only(roots))) if roots else []
        entries = (line.split("\t", 1) for line in lines)
        inside = set(roots)
        return {
            name: self.version(name, *entry.split()[::2]) for entry, name in entries if lies_in(name, inside)
        }

    def version(self, name: str, git_mode: str, blob: str) -> Version:
        return Version(self.modes.get(name, int(git_mode, 8)), blob)


class Saver:
    def __init__(self, store: Store, workspace: Workspace, roots: Collection[str], targets: Survey) -> None:
        """`targets` is what lies at or below `roots`."""
        self._store = store
        self._git = store.git
        self._workspace = workspace
        self._roots = roots
        self._targets = targets if targets.size <= store.limits.store_bytes else _without_files(targets)
        self._index = Index(store, workspace, roots, self._targets)
        self._written: Collection[str] = ()
        self._started_ns = time.time_ns()
        self.notices: list[str] = []

    def save(self) -> Snapshot:
        """Save all that git would not ignore, and the targets whether it would or not."""
        with self._store.changing_index():
            if "size" not in self._store.state:
                make_room(self._store, 0)
            try:
                return self._save()
            except OutOfTimeError:
                self._index.set_crowded("saving it took too long")
                raise

    def holds(self, snapshot: Snapshot, names: Collection[str]) -> bool:
        """Whether these targets are in the tree as we read them, each with its object behind it."""
        saved = snapshot.versions(self._git, self._roots) if names else {}
        wanted = self._index.wanted
        if not all(name in wanted and saved.get(name) == wanted[name] for name in names):
            return False
        # Eviction spares what is in the index, so only a copy that has just been written needs a look.
        return all(self._store.has_object(wanted[name].blob) for name in names if name in self._written)

    def _save(self) -> Snapshot:
        store = self._store
        found, named = self._index.find()
        if make_room(store, found.size + named.size + BYTES_FOR_TREES):
            found, named = self._index.find()
        room = store.limits.store_bytes - store.state["size"]
        if named.size > room:
            self._index.remove(named.files)
            named = _without_files(named)
        if named.size + found.size > room:
            self.notices.append("The store of checkpoints is full, so only what this call names is saved.")
            self._index.remove(found.files)
            found = _without_files(found)

        self._written = files = found.files | named.files
        if files:
            self._git.run("update-index", "-z", "--add", "--remove", "--replace", "--stdin", names=files)
        tree = self._git.run("write-tree").decode().strip()
        refused = found.refused | named.refused | self._targets.refused
        store.state.update(
            size=store.state["size"] + found.size + named.size + BYTES_FOR_TREES, refused=refused
        )
        self._note_modes(files, [*self._targets.folders, *self._index.hollow_folders(found)])
        self._note_unsettled(files)
        if self._index.notice:
            self.notices.append(self._index.notice)
        return Snapshot(tree, store.state["modes"], refused)

    def _note_modes(self, files: dict[str, os.stat_result], folders: list[str]) -> None:
        known: dict[str, int] = self._store.state.get("modes", {})
        modes = {name: mode for name, mode in known.items() if not stat.S_ISDIR(mode) and name not in files}
        for name, status in files.items():
            if stat.S_ISREG(status.st_mode) and status.st_mode not in USUAL_MODES:
                modes[name] = status.st_mode
        nearest = {*folders, *(name.rpartition("/")[0] for name in [*files, *folders])} - {""}
        all_folders = {name for name, mode in known.items() if stat.S_ISDIR(mode)} | nearest
        all_folders.update(parent for name in nearest for parent in parents_of(name))
        for name in all_folders:
            if (folder := self._workspace.status(name)) and stat.S_ISDIR(folder.st_mode):
                modes[name] = folder.st_mode
        self._store.state["modes"] = modes

    def _note_unsettled(self, files: dict[str, os.stat_result]) -> None:
        state = self._store.state
        settled, tracked = self._started_ns - UNSETTLED_SECONDS * 10**9, set(state["tracked"])
        times = state["watched"] | {name: status.st_ctime_ns for name, status in files.items()}
        state["watched"] = {name: at for name, at in times.items() if at > settled or name in tracked}


def _without_files(survey: Survey) -> Survey:
    rest = Survey()
    rest.folders = survey.folders
    rest.refused = survey.refused | dict.fromkeys(survey.files, "did not fit in the store")
    return rest
