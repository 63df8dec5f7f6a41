"""What a call changed: the workspace as it is, against the snapshot before the call. Nothing is stored."""

from __future__ import annotations

import stat

from .git import differences_in, names_in
from .index import changed_unseen
from .journal import Call, Journal
from .snapshot import Snapshot
from .store import Store
from .workspace import Version, Workspace, lies_in, parents_of

CLOCK_SLACK_SECONDS = 0.02  # a file's times come from a coarser clock than ours


def fill_in(call: Call, store: Store, workspace: Workspace) -> None:
    """Work out an open call's changes, less those that another call accounts for."""
    _compare(call, store, workspace)
    for other in _rivals(call, store, workspace):
        # The other call can put back the same version, so leaving it out here loses nothing.
        theirs = other.earlier
        call.deleted = {name: old for name, old in call.deleted.items() if theirs.get(name) != old}
        call.changed = {name: old for name, old in call.changed.items() if theirs.get(name) != old}
        call.created = sorted(set(call.created) - set(other.created))


def _rivals(call: Call, store: Store, workspace: Workspace) -> list[Call]:
    journal = Journal(store)
    rivals = [] if call.finished else [other for other in journal.closed_after(call) if other.finished]
    if call.overlaps and not call.exact:
        rivals += [other for other in journal.closed_calls(call.overlaps) if other.exact]
        for other in journal.open_calls():
            if other.id in call.overlaps and other.exact and not other.asked:
                _compare(other, store, workspace)
                rivals.append(other)
    return rivals


def _compare(call: Call, store: Store, workspace: Workspace) -> None:
    before = Snapshot(call.tree, **store.read(f"before/{call.id}.json"))
    folders = {name: Version(mode) for name, mode in before.modes.items() if stat.S_ISDIR(mode)}
    unsaved = before.unsaved
    if call.exact:
        targets = set(call.targets)
        # git removes the folders that it has emptied.
        emptied = {up for name in targets for up in parents_of(name) if not workspace.status(up)}
        folders = {name: old for name, old in folders.items() if name in emptied or lies_in(name, targets)}
        unsaved = {name: why for name, why in unsaved.items() if lies_in(name, targets)}
        suspects, new = before.versions(store.git, targets), call.targets
    else:
        suspects, new = _suspects(call, before, store, workspace)

    call.deleted, call.changed = {}, {}
    for name, old in (folders | suspects).items():
        if not workspace.has(name, old):
            (call.deleted if _is_gone(name, workspace) else call.changed)[name] = old
    call.unsaved = {
        name: why
        for name, why in unsaved.items()
        if _is_gone(name, workspace) or _is_touched(name, call, workspace)
    }
    unknown = set(new) - {"", *suspects, *before.modes, *before.unsaved}
    call.created = sorted(name for name in unknown if _is_touched(name, call, workspace, folders_too=True))


def _suspects(
    call: Call, before: Snapshot, store: Store, workspace: Workspace
) -> tuple[dict[str, Version], list[str]]:
    """The saved files that may have changed, and the names that may be new."""
    listings = [["diff-index", "-z", "--no-renames", before.tree]]
    if not workspace.holds_home:
        listings.append([*workspace.list_new_files, "--directory"])
    differences, *untracked = store.git.together(*listings)
    new = [*call.targets, *(name.rstrip("/") for listing in untracked for name in names_in(listing))]
    suspects = {}
    for name, difference in differences_in(differences).items():
        if difference.status == "A":
            new.append(name)
        else:
            suspects[name] = before.version(name, difference.old_mode, difference.old_blob)
    modes = set(before.modes.items()) ^ set(store.state.get("modes", {}).items())
    with_another_mode = [name for name, mode in modes if not stat.S_ISDIR(mode)]
    unseen = {*call.targets, *changed_unseen(store, workspace), *with_another_mode} - set(suspects)
    return suspects | before.versions(store.git, unseen), new


def _is_gone(name: str, workspace: Workspace) -> bool:
    try:
        return workspace.status(name) is None
    except PermissionError:
        return False


def _is_touched(name: str, call: Call, workspace: Workspace, folders_too: bool = False) -> bool:
    try:
        status = workspace.status(name)
    except PermissionError:
        return False
    if status is None or (stat.S_ISDIR(status.st_mode) and not folders_too):
        return False
    return status.st_ctime > call.started - CLOCK_SLACK_SECONDS
