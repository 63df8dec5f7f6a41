"""Saving the workspace as a git tree. The store's index tells which files need not be read again."""

from __future__ import annotations

import os
import stat
import time
from collections.abc import Collection
from typing import NamedTuple

from tenterhook import TenterhookError

from . import project
from .eviction import DAY, make_room
from .git import Git, OutOfTimeError, names_in, only
from .store import Store
from .workspace import MOST_FILES, Survey, Version, Workspace, lies_in, parents_of

USUAL_MODES = (0o100644, 0o100755)
# git compares times in whole seconds, so it can miss a change to a file that is younger than this.
UNSETTLED_SECONDS = 2
MOST_NAMES_IN_HOLLOW_FOLDERS = 2000
BYTES_FOR_TREES = 4096
NOT_SAVED = 0  # in place of a watched file's time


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
        # Whatever their size and times say, the targets are read again.
        self._wanted = {name: workspace.version(name, status) for name, status in self._targets.files.items()}
        self._started_ns = time.time_ns()
        self.notice: str | None = None

    def save(self) -> Snapshot:
        """Save all that git would not ignore, and the targets whether it would or not."""
        with self._store.changing_index():
            if "size" not in self._store.state:
                make_room(self._store, 0)
            try:
                return self._save()
            except OutOfTimeError:
                self._set_crowded("saving it took too long")
                raise

    def holds(self, snapshot: Snapshot, names: Collection[str]) -> bool:
        """Whether these targets are in the tree as we read them, each with its object behind it."""
        saved = snapshot.versions(self._git, self._roots) if names else {}
        return all(
            name in saved
            and saved[name] == self._wanted.get(name)
            and self._store.has_object(saved[name].blob)
            for name in names
        )

    def _save(self) -> Snapshot:
        store = self._store
        found, named = self._find()
        if make_room(store, found.size + named.size + BYTES_FOR_TREES):
            found, named = self._find()
        room = store.limits.store_bytes - store.state["size"]
        if named.size > room:
            self._remove(named.files)
            named = _without_files(named)
        if named.size + found.size > room:
            self.notice = (
                "The store of checkpoints is full, so only the files that this call names are saved."
            )
            self._remove(found.files)
            found = _without_files(found)

        files = found.files | named.files
        if files:
            self._git.run("update-index", "-z", "--add", "--remove", "--replace", "--stdin", names=files)
        tree = self._git.run("write-tree").decode().strip()
        refused = found.refused | named.refused | self._targets.refused
        store.state.update(
            size=store.state["size"] + found.size + named.size + BYTES_FOR_TREES, refused=refused
        )
        self._note_modes(files, [*self._targets.folders, *self._hollow_folders(found)])
        self._note_unsettled(files)
        return Snapshot(tree, store.state["modes"], refused)

    def _find(self) -> tuple[Survey, Survey]:
        """The other files and the targets that are new or changed. What is gone leaves the index."""
        state, workspace, targets = self._store.state, self._workspace, self._targets
        listings = {"changed": ["diff-files", "-z", "--name-only"]}
        if self._looks_for_new_files():
            listings["new"] = [*workspace.list_new_files, "--directory"]
        if targets.files:
            listings["indexed"] = ["ls-files", "-z", "--stage", *only(self._roots)]
        listed = dict(zip(listings, map(names_in, self._git.together(*listings.values())), strict=True))
        changed, new = set(listed["changed"]), {name.rstrip("/") for name in listed.get("new", ())}
        indexed = {
            name: entry.split() for entry, name in (line.split("\t", 1) for line in listed.get("indexed", ()))
        }

        self._follow_the_project(recheck=any(name.endswith(".gitignore") for name in changed))
        missed = set(changed_unseen(self._store, workspace))
        no_longer_named = self._ignored(set(state.get("named", ())) - set(targets.files))
        found = workspace.survey(
            (changed | missed | new).difference(no_longer_named, targets.files, state["disposable"])
        )
        state["disposable"] += found.disposable
        named = Survey()
        named.files = {
            name: status
            for name, status in targets.files.items()
            if name in changed or name in missed or not self._is_saved(name, indexed.get(name))
        }
        still_named = [name for name in state.get("named", ()) if name in targets.files]
        state["named"] = list({*still_named, *(named.files.keys() - indexed.keys() - new)})

        # git would not read a file again that looks unchanged to it.
        misleading = {name for name in missed if state["watched"][name] != NOT_SAVED}
        misleading |= named.files.keys() & indexed.keys()
        gone = (changed | targets.refused.keys()).difference(found.files, named.files)
        self._remove(gone | (misleading - changed) | no_longer_named)
        if "new" in listed:
            self._enter_new_folders(found, set(targets.files))
        return found, named

    def _is_saved(self, name: str, index_entry: list[str] | None) -> bool:
        if index_entry is None:
            return False
        git_mode, blob, _ = index_entry
        mode = self._store.state.get("modes", {}).get(name, int(git_mode, 8))
        return self._wanted[name] == (mode, blob) and self._store.has_object(blob)

    def _enter_new_folders(self, found: Survey, targets: set[str]) -> None:
        folders = [name for name in found.folders if _has_own_files(self._workspace.path(name))]
        if not folders:
            return None
        listed = names_in(self._git.run(*self._workspace.list_new_files, *only(folders)))
        if len(listed) > MOST_FILES:
            return self._set_crowded(f"it has more than {MOST_FILES:,} files")
        skipped = targets.union(self._store.state["disposable"])
        # A name that ends in a slash is a nested repository.
        inside = self._workspace.survey(
            name for name in listed if name[-1] != "/" and not lies_in(name, skipped)
        )
        if found.size + inside.size > self._store.limits.store_bytes / 2:
            return self._set_crowded("its files would take more than half of the store")
        found.files |= inside.files
        found.refused |= inside.refused
        return None

    def _looks_for_new_files(self) -> bool:
        try:
            is_crowded = time.time() < self._store.read("crowded.json").get("until", 0)
        except (FileNotFoundError, TenterhookError):
            is_crowded = False
        return not is_crowded and not self._workspace.holds_home

    def _set_crowded(self, reason: str) -> None:
        self._store.write("crowded.json", {"until": time.time() + DAY})
        self.notice = (
            f"This workspace is too large to save whole: {reason}. For a day, only the files that calls name "
            "are added. Put large folders in .gitignore."
        )

    def _follow_the_project(self, recheck: bool) -> None:
        """What the project tracks is saved even if it is ignored, and is not disposable."""
        state, root = self._store.state, self._store.root
        stamp = project.index_stamp(root)
        if recheck or "tracked" not in state or stamp != state["stamp"]:
            tracked = project.tracked_but_ignored(root, self._git.deadline) if stamp else []
            state.update(stamp=stamp, tracked=tracked, disposable=[])
            state["watched"] = dict.fromkeys(tracked, NOT_SAVED) | state.get("watched", {})

    def _ignored(self, names: set[str]) -> set[str]:
        names = names - set(self._store.state["tracked"])
        present = [f"./{name}" for name in names if self._workspace.status(name)]
        if not present:
            return set()
        git = self._git.using(GIT_LITERAL_PATHSPECS="0")  # which this command refuses
        listing = git.run("check-ignore", "-z", "--no-index", "--stdin", names=present, ok=(0, 1))
        return {name.removeprefix("./") for name in names_in(listing)}

    def _remove(self, names: Collection[str]) -> None:
        if names := [name for name in names if name]:
            self._git.run("update-index", "-z", "--force-remove", "--stdin", names=names)
        state = self._store.state
        tracked = set(state["tracked"])
        for name in names:
            state.get("modes", {}).pop(name, None)
            state["watched"].pop(name, None)
            if name in tracked:
                state["watched"][name] = NOT_SAVED

    def _hollow_folders(self, found: Survey) -> list[str]:
        """Those with no saved file in them, of which git knows nothing."""
        hollow = set(found.folders)
        if not hollow.isdisjoint(parent for name in found.files for parent in parents_of(name)):
            listed = names_in(self._git.run(*self._workspace.list_new_files, "--directory"))
            hollow = {name[:-1] for name in listed if name.endswith("/")}
        disposable: list[str] = self._store.state["disposable"]
        below = self._workspace.walk(hollow, len(hollow) + MOST_NAMES_IN_HOLLOW_FOLDERS, skipped=disposable)
        disposable += below.disposable
        return [*found.folders, *below.folders]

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


def changed_unseen(store: Store, workspace: Workspace) -> list[str]:
    """Of the files whose changes git could miss, those that have changed."""
    watched: dict[str, int] = store.state.get("watched", {})
    return [name for name, at in watched.items() if (now := workspace.status(name)) and now.st_ctime_ns != at]


def _has_own_files(folder: str) -> bool:
    try:
        names = os.listdir(folder)
    except OSError:
        return False
    return bool(names) and ".git" not in names


def _without_files(survey: Survey) -> Survey:
    rest = Survey()
    rest.folders = survey.folders
    rest.refused = survey.refused | dict.fromkeys(survey.files, "did not fit in the store")
    return rest
