"""Which paths hold tenterhook's own config, plugins and state, or a client's hook settings."""

from __future__ import annotations

import os

from tenterhook import data_dir
from tenterhook.files import canonical, fold
from tenterhook.shell import Access

from .workspace import Workspace, with_real, within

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
    from .pyproject import touches_our_table

    return touches_our_table(path, access)
