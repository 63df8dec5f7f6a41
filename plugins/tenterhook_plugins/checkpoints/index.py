"""The store's index, which tells which files need not be read again."""

from __future__ import annotations

import os
import time
from collections.abc import Collection

from tenterhook import TenterhookError

from . import project
from .eviction import DAY
from .git import names_in, only
from .store import Store
from .workspace import MOST_FILES, Survey, Version, Workspace, lies_in, parents_of

MOST_NAMES_IN_HOLLOW_FOLDERS = 2000
NOT_SAVED = 0  # in place of a watched file's time


class Index:
    """Finds what is to be added for one snapshot. `targets` is what lies at or below `roots`.

    Beside git's index, the store's state has `modes` (as in a snapshot), `watched` (the times of files whose
    changes git could miss), `tracked` (the project's ignored files), `named` (files that may be there only
    because a call named them) and `disposable` (names that need not be asked about again).
    """

    def __init__(self, store: Store, workspace: Workspace, roots: Collection[str], targets: Survey) -> None:
        self._store = store
        self._git = store.git
        self._workspace = workspace
        self._roots = roots
        self._targets = targets
        self.wanted: dict[str, Version] = {}
        self.stored: set[str] = set()  # the targets whose objects were there already
        self.notice: str | None = None

    def find(self) -> tuple[Survey, Survey]:
        """The other files and the targets that are new or changed. What is gone leaves the index."""
        state, workspace, targets = self._store.state, self._workspace, self._targets
        listings = {"changed": ["diff-files", "-z", "--name-only"]}
        if self._looks_for_new_files():
            listings["new"] = [*workspace.list_new_files, "--directory"]
        if targets.files:
            listings["indexed"] = ["ls-files", "-z", "--stage", *only(self._roots)]
        outputs = self._git.together(*listings.values(), meanwhile=self._read_targets)
        listed = dict(zip(listings, map(names_in, outputs), strict=True))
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
        self.remove(gone | (misleading - changed) | no_longer_named)
        if "new" in listed:
            self._enter_new_folders(found, set(targets.files))
        return found, named

    def _read_targets(self) -> None:
        """Whatever their sizes and times say."""
        self.wanted = {name: self._workspace.version(name, now) for name, now in self._targets.files.items()}
        self.stored = {name for name, version in self.wanted.items() if self._store.has_object(version.blob)}

    def _is_saved(self, name: str, index_entry: list[str] | None) -> bool:
        if index_entry is None:
            return False
        git_mode, blob, _ = index_entry
        mode = self._store.state.get("modes", {}).get(name, int(git_mode, 8))
        return self.wanted[name] == (mode, blob) and name in self.stored

    def _enter_new_folders(self, found: Survey, targets: set[str]) -> None:
        folders = [name for name in found.folders if _has_own_files(self._workspace.path(name))]
        if not folders:
            return
        listed = names_in(self._git.run(*self._workspace.list_new_files, *only(folders)))
        if len(listed) > MOST_FILES:
            self.set_crowded(f"it has more than {MOST_FILES:,} files")
            return
        skipped = targets.union(self._store.state["disposable"])
        # A name that ends in a slash is a nested repository.
        inside = self._workspace.survey(
            name for name in listed if name[-1] != "/" and not lies_in(name, skipped)
        )
        if found.size + inside.size > self._store.limits.store_bytes / 2:
            self.set_crowded("its files would take more than half of the store")
        else:
            found.files |= inside.files
            found.refused |= inside.refused

    def _looks_for_new_files(self) -> bool:
        try:
            is_crowded = time.time() < self._store.read("crowded.json").get("until", 0)
        except (FileNotFoundError, TenterhookError):
            is_crowded = False
        return not is_crowded and not self._workspace.holds_home

    def set_crowded(self, reason: str) -> None:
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
        """Those that are saved only while a call names them."""
        names = names - set(self._store.state["tracked"])
        present = [f"./{name}" for name in names if self._workspace.status(name)]
        if not present:
            return set()
        git = self._git.using(GIT_LITERAL_PATHSPECS="0")  # which this command refuses
        listing = git.run("check-ignore", "-z", "--no-index", "--stdin", names=present, ok=(0, 1))
        return {name.removeprefix("./") for name in names_in(listing)}

    def remove(self, names: Collection[str]) -> None:
        if names := [name for name in names if name]:
            self._git.run("update-index", "-z", "--force-remove", "--stdin", names=names)
        state = self._store.state
        tracked = set(state["tracked"])
        for name in names:
            state.get("modes", {}).pop(name, None)
            state["watched"].pop(name, None)
            if name in tracked:
                state["watched"][name] = NOT_SAVED

    def hollow_folders(self, found: Survey) -> list[str]:
        """Those with no saved file in them, of which git knows nothing."""
        hollow = set(found.folders)
        if not hollow.isdisjoint(parent for name in found.files for parent in parents_of(name)):
            listed = names_in(self._git.run(*self._workspace.list_new_files, "--directory"))
            hollow = {name[:-1] for name in listed if name.endswith("/")}
        disposable: list[str] = self._store.state["disposable"]
        below = self._workspace.walk(hollow, len(hollow) + MOST_NAMES_IN_HOLLOW_FOLDERS, skipped=disposable)
        disposable += below.disposable
        return [*found.folders, *below.folders]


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
