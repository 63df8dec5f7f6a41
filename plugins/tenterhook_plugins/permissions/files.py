"""The rules about what is done to a path."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from tenterhook.files import fold
from tenterhook.shell import Access, Script

from .guarded import Guarded
from .rules import Finding
from .secrets import is_secret
from .workspace import Workspace, within

DISKS = ("sd", "hd", "vd", "xvd", "nvme", "mmcblk", "disk", "rdisk", "md", "dm-", "mapper/", "loop", "nbd")
# The programs that `write` and `delete` cover. Others meet only the rules for particular files.
WRITERS = {"tee", "cp", "mv", "ln", "sed", "truncate", "curl"}
DELETERS = {"rm", "unlink", "shred", "rsync"}
VERBS = {
    "read": "reads",
    "write": "writes",
    "edit": "edits",
    "delete": "deletes",
    "move": "moves away",
    "touch": "creates",
    "chmod": "changes the access to",
}
USE_GIT_RM = "`git rm` is safer: it deletes only what git can bring back."
NAME_WORKSPACES = "If that folder is part of this work, the user can list it in `workspaces`."


def findings(script: Script, workspace: Workspace, by_file_tool: bool) -> Iterator[Finding]:
    accesses = list(filter(_puts_content_at_stake, script.accesses))
    guarded = Guarded(workspace) if any(access.action != "read" for access in accesses) else None
    reads = (access for access in accesses if access.action == "read")
    copied = [access for access in reads if access.command and access.command.family in ("cp", "cat")]
    for access in accesses:
        for finding in _broken_rules(access, workspace, guarded, by_file_tool):
            if finding.rule == "secret":
                from .secrets import is_made_from_example

                finding.waived = is_made_from_example(access, copied)
            yield finding.about(access.command, access)


def _puts_content_at_stake(access: Access) -> bool:
    return access.action != "touch" and not (access.command and access.command.family == "rmdir")


def _broken_rules(
    access: Access, workspace: Workspace, guarded: Guarded | None, by_file_tool: bool
) -> Iterator[Finding]:
    if access.action == "chmod":
        yield from _changing_access(access, workspace)
        return
    if is_secret(access, workspace):
        yield _finding("secret", access, ", which may hold a secret" if access.glob else ", a secret")
    if access.action == "read":
        return
    if guarded and guarded.covers(access):
        yield _finding("guard-config", access, ", which decides how this session is guarded")
    family = access.command.family if access.command else None
    if access.action == "delete":
        if family is None or family in DELETERS:
            yield from _deleting(access, workspace)
        return
    if any(path.startswith("/dev/") and path[5:].startswith(DISKS) for path in (access.path, access.real)):
        yield _finding("disk", access, ", a disk", lost="everything on it would be lost")
    if family is None or family in WRITERS:
        yield from _writing(access, workspace, by_file_tool)


def _changing_access(access: Access, workspace: Workspace) -> Iterator[Finding]:
    in_a_root = not access.remote and any(within(access.real, root) for root in workspace.roots)
    if access.recursive and not in_a_root and (vital := _vital_folder(access, workspace, [])):
        yield _finding("wipe", access, f", which takes in {vital}")
    if workspace.is_outside(access) and not workspace.is_scratch(access):
        yield _finding("permissions", access, _outside(access))


def _writing(access: Access, workspace: Workspace, by_file_tool: bool) -> Iterator[Finding]:
    outside = not workspace.holds(access) if by_file_tool else workspace.is_outside(access)
    if workspace.in_git(access):
        yield _finding("write", access, ", among git's own files")
    elif outside and not workspace.is_scratch(access):
        replaced = access.action == "write" and not access.remote and os.path.isfile(access.real)
        lost = (
            "what it holds would be replaced" if replaced and access.result("a") == access.result("") else ""
        )
        finding = _finding("write", access, _outside(access), lost, weight=2 if lost else 1)
        finding.instead = "" if access.remote else NAME_WORKSPACES
        yield finding


def _deleting(access: Access, workspace: Workspace) -> Iterator[Finding]:
    from .workspace import is_disposable

    if access.temporary:
        return
    roots = [] if access.remote else workspace.roots
    if access.recursive and (vital := _vital_folder(access, workspace, roots)):
        yield _finding("wipe", access, f", which takes in {vital}")
    if workspace.is_scratch(access):
        return
    if not access.known:
        finding = _finding("delete", access, ", a path that cannot be worked out", weight=3)
        finding.instead = "Write the path out in full."
        yield finding
    elif not workspace.holds(access):
        in_tmp = not workspace.is_outside(access)
        yield _finding("delete", access, _outside(access), weight=1 if in_tmp else 4 + access.recursive)
    elif workspace.in_git(access):
        yield _finding("delete", access, ", among git's own files", "history may be lost", weight=3)
    elif not is_disposable(access, workspace):
        finding = _finding("delete" if access.recursive or access.glob else "delete-file", access, weight=2)
        finding.instead = USE_GIT_RM if workspace.is_repository else ""
        yield finding


def _vital_folder(access: Access, workspace: Workspace, roots: list[str]) -> str | None:
    """Which it takes in all of, if any: home, the workspace, the root or a top-level folder."""
    vital = dict.fromkeys(workspace.homes, "the home folder") | dict.fromkeys(roots, "the workspace")
    for path in (access.path, access.real) if access.known else ():
        while access.glob and os.path.basename(path) in ("*", "**"):
            path = os.path.dirname(path)
        if path in workspace.tmp:
            continue
        if path == "/":
            return "the whole system"
        for folder, name in vital.items():
            # Folded, as macOS compares names.
            if within(fold(folder), fold(path)) or (access.glob and _may_take_in(access, folder)):
                return name
        if re.fullmatch(r"(?i)(/private)?/[^/]+", path):  # a Mac keeps /etc and /var in /private
            return "a top-level folder"
    return None


def _may_take_in(access: Access, folder: str) -> bool:
    return "/**/" not in access.path and (
        access.may_be(folder) or (access.path.endswith("/*") and access.may_be(f"{folder}/*"))
    )


def _outside(access: Access) -> str:
    return ", on another machine or in a container" if access.remote else ", outside the workspace"


def _finding(rule: str, access: Access, why: str = "", lost: str = "", weight: int = 0) -> Finding:
    return Finding(rule, access.source, f"{describe(access)}{why}", lost=lost, weight=weight)


def describe(access: Access, path: str | None = None) -> str:
    """Such as "deletes /a/b and all below it"."""
    below = " and all below it" if access.recursive and access.action in ("delete", "chmod") else ""
    return f"{VERBS[access.action]} {path or access.real}{below}"
