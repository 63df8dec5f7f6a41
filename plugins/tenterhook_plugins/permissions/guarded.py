"""Which paths hold tenterhook's own config, plugins and state, or a client's hook settings."""

from __future__ import annotations

import os
import re
import tomllib

from tenterhook import data_dir
from tenterhook.files import canonical, fold
from tenterhook.shell import Access

from .workspace import Workspace, with_real, within

# Whether a change to a pyproject.toml touches `[tool.tenterhook]`.

UNREADABLE = "unreadable"


def touches_our_table(path: str, access: Access) -> bool:
    before = _read(path)
    table = _table(before)
    after = access.result(before)
    if after is not None:
        return _table(after) != table or (table == UNREADABLE and after != before)
    if re.search(r"tool\W{1,4}tenterhook", access.text):
        return True
    if table is None or access.action != "edit" or not access.text:
        return table is not None
    # We cannot work out the result, so we look for the table's words, and for lines picked by number.
    words = {"tenterhook", *re.findall(r"[\w-]+", str(table))}
    by_number = access.command and re.search(r"(?m)(^|;)\s*[\d$][\d$,]*\s*[acdi]", access.text)
    return bool(by_number or words.intersection(re.findall(r"[\w-]+", access.text)))


def _read(path: str) -> str:
    if not os.path.isfile(path):
        return ""
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            return file.read()
    except OSError:
        return ""


def _table(text: str) -> object:
    if "tenterhook" not in text:
        return None
    try:
        tool = tomllib.loads(text.removeprefix("\ufeff")).get("tool")
    except (tomllib.TOMLDecodeError, RecursionError):
        return UNREADABLE if re.search(r"tool\W{1,4}tenterhook", text) else None
    return tool.get("tenterhook") if isinstance(tool, dict) else None


# Which paths hold tenterhook's own config, plugins and state, or a client's hook settings.

# Besides the clients' own names. These count in any folder, where the next session may start.
GUARDED_NAMES = ("tenterhook.toml",)
PYPROJECT = "/pyproject.toml"


class Guarded:
    """Names are compared folded, as some disks ignore case and Unicode form."""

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
        self._paths = with_real([os.path.normpath(path) for path in paths])
        self._home = canonical(workspace.home)
        self._prefixes = tuple(fold(f"{path}/") for path in self._paths)

    def covers(self, access: Access) -> bool:
        if access.remote:
            return False
        spellings = {access.path, access.real}
        for path in (fold(f"/{each}") for each in spellings):
            if path.endswith(self._endings) or any(folder in path for folder in self._folders):
                return True
        reached = {
            path
            for path in spellings
            if path.endswith(PYPROJECT) or fold(f"{path}/").startswith(self._prefixes)
        }
        # These reach only what is there.
        if (access.glob or access.recursive) and not self._deletes_home(access):
            below = [path for path in self._paths if access.recursive and within(path, access.real)]
            reached.update(filter(os.path.lexists, [*below, *filter(access.may_be, self._paths)]))
        return any(_changes_config(path, access) for path in reached)

    def _deletes_home(self, access: Access) -> bool:
        """Then our files are not the thing to mention."""
        return access.action == "delete" and (within(self._home, access.real) or access.may_be(self._home))


def _changes_config(path: str, access: Access) -> bool:
    if not path.endswith(PYPROJECT):
        return True

    return touches_our_table(path, access)
