"""The rules about what is done to a path."""

from __future__ import annotations

import os
from collections.abc import Iterator

from tenterhook.shell._values import TEMPORARY, Value

from .guarded import is_guarded
from .secrets import is_secret
from .workspace import Place, Workspace, glob_matches, within

DISKS = ("sd", "hd", "vd", "xvd", "nvme", "mmcblk", "disk", "rdisk", "md", "dm-", "mapper/", "loop", "nbd")
STREAMS = {"/dev/null", "/dev/zero", "/dev/stdin", "/dev/stdout", "/dev/stderr", "/dev/tty"}
STREAM_FOLDERS = ("/dev/fd/", "/proc/self/fd/", "/dev/tcp/", "/dev/udp/")


class Access:
    """Something done to a path.

    | action | |
    | --- | --- |
    | read | its content is printed, searched, copied or uploaded |
    | write | by a program that the `write` rule lists |
    | relink | the same, to the name and not to what a symlink there leads to |
    | alter | by any other program, so only the rules for particular files apply |
    | delete | |
    | chmod | its mode or owner changes |

    `recursive` is whether all below it goes too. `change` is what is known of the new content: `("replace",
    text)`, `("append", text)`, `("script", text)` for a stream editor, or `("edit", old, new, old, new...)`.
    """

    def __init__(
        self, action: str, path: Value, recursive: bool = False, change: tuple[str, ...] = ()
    ) -> None:
        self.action = action
        self.path = path
        self.recursive = recursive or path.deep
        self.change = change
        self.follows_link = action not in ("delete", "relink")


def broken_rules(access: Access, place: Place, workspace: Workspace) -> Iterator[str]:
    action = access.action
    if action == "chmod":
        if access.recursive and _is_vital(place, workspace, workspace_too=False):
            yield "wipe"
        if workspace.is_outside(place):
            yield "permissions"
        return
    if (place.path in STREAMS and action != "delete") or place.path.startswith(STREAM_FOLDERS):
        return
    if is_secret(place, workspace, reading=action == "read"):
        yield "secret"
    if action == "read":
        return
    if is_guarded(place, workspace, access.recursive, access.change):
        yield "guard-config"
    if action == "delete":
        yield from _deleting(access, place, workspace)
    elif any(each.startswith("/dev/") and each[5:].startswith(DISKS) for each in place.spellings):
        yield "disk"
    if action in ("write", "relink") and (workspace.is_outside(place) or in_git(place, workspace)):
        yield "write"


def in_git(place: Place, workspace: Workspace) -> bool:
    # In lower case, as macOS compares names.
    return ".git" in map(str.lower, workspace.relative(place) or ())


def _deleting(access: Access, place: Place, workspace: Workspace) -> Iterator[str]:
    from .disposable import is_disposable

    if TEMPORARY in place.path and not place.unresolved:
        return
    if access.recursive and _is_vital(place, workspace, workspace_too=True):
        yield "wipe"
    if place.unresolved or workspace.relative(place) is None or in_git(place, workspace):
        yield "delete"
    elif not is_disposable(place, workspace):
        yield "delete" if access.recursive or place.glob else "delete-file"


def _is_vital(place: Place, workspace: Workspace, workspace_too: bool) -> bool:
    """Whether it takes in all of the root, a top-level folder, home or the workspace."""
    roots = [] if place.remote else workspace.roots
    vital = workspace.homes + (roots if workspace_too else [])
    for path in () if place.unresolved else place.spellings:
        while place.glob and os.path.basename(path) in ("*", "**"):
            path = os.path.dirname(path)
        if path in workspace.scratch or (not workspace_too and any(within(path, root) for root in roots)):
            continue
        if path.count("/") == 1 or any(within(folder, path) for folder in vital):
            return True
        if place.glob and "**" not in path and any(glob_matches(path, folder) for folder in vital):
            return True
    return False
