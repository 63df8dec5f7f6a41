"""Judges what a call does to paths: reading, writing, deleting, and changing the guard's own config."""

from __future__ import annotations

import os
import re
import tomllib
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from urllib.parse import unquote

from tenterhook import ToolEvent, data_dir
from tenterhook.files import canonical, fold
from tenterhook.shell import Access, Script
from tenterhook_plugins._calls import FILE_TOOLS
from tenterhook_plugins._inputs import texts_in
from tenterhook_plugins._lookups import look_up
from tenterhook_plugins._names import word_set, words_of

from .rules import RuleFinding
from .secrets import is_harmless, is_secret, store_opened_by
from .workspace import Workspace, text_of, with_real, within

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
REPLACED = "what it holds would be replaced"
NAME_WORKSPACES = "If that folder is part of this work, the user can list it in `workspaces`."

# The last word in the name of a field that holds a path.
PATH_FIELDS = word_set("path paths file files filename filepath attachment attachments source src uri url")
# A tool logs in with the file in such a field, as `ssh -i` does, and does not show it.
LOGIN_FIELDS = word_set("key identity cert certificate credentials kubeconfig env exclude ignore")
LISTING_TOOLS = word_set("list ls glob tree info stat exists")
CHANGING_TOOLS = word_set("write edit move create append delete")
MAX_PATH_LENGTH = 4096

# Besides the clients' own names. These count in any folder, where the next session may start.
GUARDED_NAMES = ("tenterhook.toml",)
LAUNCHER_FOLDER = ".local/share/tenterhook"  # always at home, whatever XDG_DATA_HOME says
PYPROJECT = "/pyproject.toml"
UNREADABLE = "unreadable"
GUARDS = ", which decides how this session is guarded"


def in_script(script: Script, workspace: Workspace, by_file_tool: bool) -> Iterator[RuleFinding]:
    """Yield a finding for each rule that one of a script's paths breaks."""
    accesses = list(filter(_puts_content_at_stake, script.accesses))
    guarded = _guarded_paths(workspace) if any(access.action != "read" for access in accesses) else None
    disposable = _disposable([access for access in accesses if access.action == "delete"], workspace)
    for access in accesses:
        for finding in _broken_rules(access, workspace, guarded, by_file_tool, access in disposable):
            if finding.rule == "secret":
                finding = replace(finding, waived=is_harmless(access, script, workspace))
            yield finding.about(access.command, access)
    yield from _without_accesses(script, workspace)


def accesses_of(file_tool: str, path: str, event: ToolEvent) -> tuple[Access, ...]:
    return event.replace(tool_name=file_tool, tool_input={"file_path": path}).script.accesses


def given_to(event: ToolEvent) -> Iterator[Access]:
    """Yield a read of each path that any other tool is given, and a write if its name tells of one."""
    tool = event.tool_name
    name = set(words_of(tool.rpartition("__")[2]))
    if tool in ("Bash", *FILE_TOOLS) or name & LISTING_TOOLS:
        return
    is_elsewhere = not {"repo", "bucket"}.isdisjoint(event.tool_input)
    for key, text in dict.fromkeys(texts_in(event.tool_input)):
        words = words_of(key)
        if PATH_FIELDS.isdisjoint(words[-1:]) or not LOGIN_FIELDS.isdisjoint(words):
            continue
        url = re.match(r"(?i)file:(//localhost(?=/)|//)?([^?#]*)", text)
        path = unquote(url[2]) if url else text
        if not (
            (is_elsewhere and key == "path") or len(path) > MAX_PATH_LENGTH or re.search(r"://|\n", path)
        ):
            yield from accesses_of("Read", path, event)
            if name & CHANGING_TOOLS and name & {"file", "files"}:
                yield from accesses_of("Write", path, event)


def guards_only_below(top: str | None, access: Access, workspace: Workspace) -> bool:
    """Say whether a guarded path matters only to a session that would start in the folder `top`, or below."""
    return top not in (None, access.real) and not _guarded_paths(workspace).reaches_beyond(str(top))


def _disposable(deletions: list[Access], workspace: Workspace) -> set[Access]:
    if not deletions:
        return set()
    from . import losses  # late, as most calls destroy nothing

    return losses.disposable(deletions, workspace)


def _without_accesses(script: Script, workspace: Workspace) -> Iterator[RuleFinding]:
    """Find what is done to guarded paths and to the checkpoints that a script's accesses do not show."""
    known = {(access.command, access.real) for access in script.accesses}
    commands = script.commands()
    for command in commands:
        if (path := store_opened_by(command, workspace)) and (command, path) not in known:
            yield RuleFinding("secret", command.source, f"opens {path}, a secret").about(command)
    if not any(command.family == "git" and not command.read_only for command in commands):
        return
    from . import losses

    guarded = cache(partial(_guarded_paths, workspace))  # most git commands discard nothing
    for command, path in losses.discarded(script, lambda folder: guarded().at_or_below(folder)):
        if (command, path) not in known:
            yield RuleFinding("guard-config", command.source, f"discards {path}{GUARDS}").about(command)


def _puts_content_at_stake(access: Access) -> bool:
    return access.action != "touch" and not (access.command and access.command.family == "rmdir")


def _broken_rules(
    access: Access,
    workspace: Workspace,
    guarded: _GuardedPaths | None,
    by_file_tool: bool,
    is_disposable: bool,
) -> Iterator[RuleFinding]:
    if guarded and guarded.covers(access):
        yield _finding("guard-config", access, GUARDS)
    if access.action == "chmod":
        yield from _changing_access(access, workspace)
        return
    if is_secret(access, workspace):
        yield _finding("secret", access, ", which may hold a secret" if access.glob else ", a secret")
    if access.action == "read":
        return
    family = access.command.family if access.command else None
    if access.action == "delete":
        if family is None or family in DELETERS:
            yield from _deleting(access, workspace, is_disposable)
        return
    if any(path.startswith("/dev/") and path[5:].startswith(DISKS) for path in (access.path, access.real)):
        yield _finding("disk", access, ", a disk", lost="everything on it would be lost")
    if family is None or family in WRITERS:
        yield from _writing(access, workspace, by_file_tool)


def _changing_access(access: Access, workspace: Workspace) -> Iterator[RuleFinding]:
    in_a_root = not access.remote and any(within(access.real, root) for root in workspace.roots)
    if access.recursive and not in_a_root and (vital := _vital_folder(access, workspace, [])):
        yield _finding("wipe", access, f", which takes in {vital}")
    if workspace.is_outside(access) and not workspace.is_scratch(access):
        yield _finding("permissions", access, _outside(access))


def _writing(access: Access, workspace: Workspace, by_file_tool: bool) -> Iterator[RuleFinding]:
    outside = not workspace.holds(access) if by_file_tool else workspace.is_outside(access)
    if workspace.in_git(access):
        yield _finding("write", access, ", among git's own files")
    elif outside and not workspace.is_scratch(access):
        replaced = access.action == "write" and not access.remote and os.path.isfile(access.real)
        instead = "" if access.remote else NAME_WORKSPACES
        if replaced and access.result("a") == access.result(""):
            yield _finding("write", access, _outside(access), REPLACED, weight=2, instead=instead)
        else:
            yield _finding("write", access, _outside(access), weight=1, instead=instead)


def _deleting(access: Access, workspace: Workspace, is_disposable: bool) -> Iterator[RuleFinding]:
    if access.temporary:
        return
    roots = [] if access.remote else workspace.roots
    if access.recursive and (vital := _vital_folder(access, workspace, roots)):
        yield _finding("wipe", access, f", which takes in {vital}")
    if workspace.is_scratch(access):
        return
    if not access.known:
        instead = "Write the path out in full."
        yield _finding("delete", access, ", a path that cannot be worked out", weight=3, instead=instead)
    elif not workspace.holds(access):
        weight = 1  # among temporary files
        if workspace.is_outside(access):
            weight = 5 if access.recursive else 4
        yield _finding("delete", access, _outside(access), weight=weight)
    elif workspace.in_git(access):
        yield _finding("delete", access, ", among git's own files", "history may be lost", weight=3)
    elif not is_disposable:
        rule = "delete" if access.recursive or access.glob else "delete-file"
        yield _finding(rule, access, weight=2)


def _vital_folder(access: Access, workspace: Workspace, roots: list[str]) -> str | None:
    """Name the vital folder that an access takes in whole: home, the workspace, / or one just below /."""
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


def _finding(
    rule: str, access: Access, why: str = "", lost: str = "", *, weight: int = 0, instead: str = ""
) -> RuleFinding:
    return RuleFinding(
        rule, access.source, f"{describe(access)}{why}", lost=lost, weight=weight, instead=instead
    )


def describe(access: Access, path: str | None = None) -> str:
    """Word an access, as in "deletes /a/b and all below it"."""
    below = " and all below it" if access.recursive and access.action in ("delete", "chmod") else ""
    return f"{VERBS[access.action]} {path or access.real}{below}"


def _guarded_paths(workspace: Workspace) -> _GuardedPaths:
    event = workspace.event
    key = (_GuardedPaths, event.project_dir, workspace.project)
    return look_up(key, lambda: _GuardedPaths(workspace))


class _GuardedPaths:
    """Knows the paths of tenterhook's launcher, config, plugins and state, and of clients' hook settings.

    Names are compared folded, as some disks ignore case and Unicode form.
    """

    def __init__(self, workspace: Workspace) -> None:
        names = [*GUARDED_NAMES, *workspace.client_folders.guarded_names]
        hidden = [name for name in names if name.startswith(".")]
        # A client's folder counts when it is moved, copied or deleted whole.
        tops = [name.partition("/")[0] for name in hidden]
        self._endings = tuple(f"/{name.rstrip('/')}".lower() for name in names + tops)
        self._folders = [f"/{name}".lower() for name in names if name.endswith("/")]
        paths = [*workspace.event.config_paths, data_dir(), *workspace.client_folders.guarded]
        # The next session may start in this worktree, and load its copy of a local plugin.
        began = workspace.event.project_dir
        if workspace.project != began:
            inside = [(path, base) for base in with_real([began]) for path in paths if within(path, base)]
            paths += [workspace.project + path.removeprefix(base) for path, base in inside]
        paths += [f"{base}/{name}" for base in {began, workspace.project, workspace.home} for name in hidden]
        folder = os.path.join(workspace.home, LAUNCHER_FOLDER)
        self._launcher = with_real([folder, f"{folder}/hook"])
        self._paths = with_real([os.path.normpath(path) for path in paths]) + self._launcher
        self._home = canonical(workspace.home)
        self._prefixes = tuple(fold(f"{path}/") for path in self._paths)

    def covers(self, access: Access) -> bool:
        """Say whether an access changes a guarded path."""
        if access.remote or access.action == "read":
            return False
        spellings = {access.path, access.real}
        if access.action == "chmod":  # a client runs the launcher, and only reads the rest
            is_inside = any(within(fold(path), fold(each)) for path in spellings for each in self._launcher)
            return is_inside or bool(self._swept_up(access, self._launcher))
        if any(map(self._has_guarded_name, spellings)):
            return True
        reached = [
            path
            for path in spellings
            if path.endswith(PYPROJECT) or fold(f"{path}/").startswith(self._prefixes)
        ]
        reached += self._swept_up(access, self._paths)
        return any(not path.endswith(PYPROJECT) or _touches_our_table(path, access) for path in reached)

    def at_or_below(self, path: str) -> list[str]:
        """List the guarded paths that go when this one does."""
        found = [each for each in self._paths if within(each, path) and os.path.lexists(each)]
        is_named = self._has_guarded_name(path) and not os.path.isdir(path)
        if is_named or path.endswith(PYPROJECT) or fold(f"{path}/").startswith(self._prefixes):
            found = [path]
        return [each for each in found if not each.endswith(PYPROJECT) or _our_table(text_of(each) or "")]

    def reaches_beyond(self, folder: str) -> bool:
        """Say whether a folder is itself guarded, or holds something that guards this session."""
        is_inside = fold(f"{folder}/").startswith(self._prefixes) or self._has_guarded_name(folder)
        return is_inside or any(within(fold(path), fold(folder)) for path in self._paths)

    def _has_guarded_name(self, path: str) -> bool:
        path = fold(f"/{path}")
        return path.endswith(self._endings) or any(folder in path for folder in self._folders)

    def _swept_up(self, access: Access, paths: list[str]) -> list[str]:
        """List those of the paths that exist, and that a wildcard or a recursive access reaches."""
        if not (access.glob or access.recursive) or self._deletes_home(access):
            return []
        below = [path for path in paths if access.recursive and within(path, access.real)]
        return list(filter(os.path.lexists, [*below, *filter(access.may_be, paths)]))

    def _deletes_home(self, access: Access) -> bool:
        """Say whether all of home goes, in which case our files are not the thing to mention."""
        return access.action == "delete" and (within(self._home, access.real) or access.may_be(self._home))


def _touches_our_table(path: str, access: Access) -> bool:
    """Say whether a change to a pyproject.toml may touch `[tool.tenterhook]`."""
    before = text_of(path) or ""
    table = _our_table(before)
    after = access.result(before)
    if after is not None:
        return _our_table(after) != table or (table == UNREADABLE and after != before)
    if re.search(r"tool\W{1,4}tenterhook", access.text):
        return True
    if table is None or access.action != "edit" or not access.text:
        return table is not None
    # We cannot work out the result, so we look for the table's words, and for lines picked by number.
    words = {"tenterhook", *re.findall(r"[\w-]+", str(table))}
    by_number = access.command and re.search(r"(?m)(^|;)\s*[\d$][\d$,]*\s*[acdi]", access.text)
    return bool(by_number or words.intersection(re.findall(r"[\w-]+", access.text)))


def _our_table(text: str) -> object:
    if "tenterhook" not in text:
        return None
    try:
        tool = tomllib.loads(text.removeprefix("\ufeff")).get("tool")
    except (tomllib.TOMLDecodeError, RecursionError):
        return UNREADABLE if re.search(r"tool\W{1,4}tenterhook", text) else None
    return tool.get("tenterhook") if isinstance(tool, dict) else None
