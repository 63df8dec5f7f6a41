"""Saving the workspace as a git tree. The store's index tells which files need not be read again."""

from __future__ import annotations

import os
import stat
import time
from collections.abc import Collection, Iterable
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
        return {name: version for name, version, _ in self._listing(git, roots)}

    def version(self, name: str, git_mode: str, blob: str) -> Version:
        return Version(self.modes.get(name, int(git_mode, 8)), blob)

    def holds(self, git: Git, wanted: Survey, roots: Collection[str]) -> bool:
        """Whether every wanted file is in the tree, with an object of the right size behind it."""
        sizes = {name: size for name, _, size in self._listing(git, roots, "--long")} if wanted.files else {}
        return all(sizes.get(name) == [str(status.st_size)] for name, status in wanted.files.items())

    def _listing(
        self, git: Git, roots: Collection[str], *flags: str
    ) -> Iterable[tuple[str, Version, list[str]]]:
        inside = set(roots)
        for line in (
            names_in(git.run("ls-tree", "-r", "-z", *flags, self.tree, *only(roots))) if roots else ()
        ):
            summary, _, name = line.partition("\t")
            if lies_in(name, inside):
                git_mode, _, blob, *size = summary.split()
                yield name, self.version(name, git_mode, blob), size


class Saver:
    def __init__(self, store: Store, workspace: Workspace) -> None:
        self._store = store
        self._git = store.git
        self._workspace = workspace
        self._started_ns = time.time_ns()
        self.notice: str | None = None

    def save(self, targets: Survey) -> Snapshot:
        """Save all that git would not ignore, and the targets whether it would or not."""
        with self._store.changing_index():
            if "size" not in self._store.state:
                make_room(self._store, 0)
            try:
                return self._save(targets)
            except OutOfTimeError:
                self._set_crowded("saving it took too long")
                raise

    def _save(self, targets: Survey) -> Snapshot:
        store = self._store
        if targets.size > store.limits.store_bytes:
            targets = _without_files(targets)
        found = self._find(targets)
        if make_room(store, (found.size + targets.size) + BYTES_FOR_TREES):
            found = self._find(targets)
        room = store.limits.store_bytes - store.state["size"]
        if targets.size > room:
            targets = _without_files(targets)
        if targets.size + found.size > room:
            self.notice = (
                "The store of checkpoints is full, so only the files that this call names are saved."
            )
            self._remove(found.files)
            found = _without_files(found)

        files = found.files | targets.files
        if files:
            self._git.run("update-index", "-z", "--add", "--remove", "--replace", "--stdin", names=files)
        tree = self._git.run("write-tree").decode().strip()
        store.state["size"] += found.size + targets.size + BYTES_FOR_TREES
        refused = found.refused | targets.refused
        store.state.update(named=list(targets.files), refused=refused)
        self._note_modes(files, [*targets.folders, *self._hollow_folders(found)])
        self._note_unsettled(files)
        return Snapshot(tree, store.state["modes"], refused)

    def _find(self, targets: Survey) -> Survey:
        """The other files that are new or changed. What is gone or must be read again leaves the index."""
        state, workspace = self._store.state, self._workspace
        listings = [("diff-files", "-z", "--name-only")]
        if self._looks_for_new_files():
            listings.append((*self._workspace.list_new_files, "--directory"))
        changed, *new = map(names_in, self._git.together(*listings))
        self._follow_the_project(recheck=any(name.endswith(".gitignore") for name in changed))
        missed = changed_unseen(self._store, workspace)
        no_longer_named = self._ignored(set(state.get("named", ())) - set(targets.files))
        candidates = {*changed, *missed, *(name.rstrip("/") for names in new for name in names)}
        found = workspace.survey(candidates - no_longer_named - set(targets.files) - set(state["disposable"]))
        misleading = {name for name in missed if state["watched"][name] != NOT_SAVED} - set(changed)
        self._remove(
            {*changed, *targets.refused} - set(found.files)
            | misleading
            | no_longer_named
            | set(targets.files)
        )
        state["disposable"] += found.disposable
        if new:
            self._enter_new_folders(found, set(targets.files))
        return found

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
