"""Which paths hold tenterhook's own config, plugins and state, or a client's hook settings."""

from __future__ import annotations

import os

from tenterhook import data_dir
from tenterhook.shell import Access

from .workspace import Workspace, with_real, within

# Besides the clients' own names. These count in any folder, where the next session may start.
GUARDED_NAMES = ("tenterhook.toml",)
PYPROJECT = "/pyproject.toml"


class Guarded:
    """Names are compared in lower case, as some disks ignore case."""

    def __init__(self, workspace: Workspace) -> None:
        names = [*GUARDED_NAMES, *workspace.client_folders.guarded_names]
        hidden = [name for name in names if name.startswith(".")]
        # A client's folder counts when it is moved, copied or deleted whole.
        tops = [name.partition("/")[0] for name in hidden]
        self._endings = tuple(f"/{name.rstrip('/')}".lower() for name in names + tops)
        self._folders = [f"/{name}".lower() for name in names if name.endswith("/")]
        paths = [*workspace.event.config_paths, data_dir(), *workspace.client_folders.guarded]
        paths += [f"{base}/{name}" for base in (workspace.project, workspace.home) for name in hidden]
        self._paths = with_real([os.path.normpath(path) for path in paths])
        self._home = workspace.home
        self._prefixes = tuple(f"{path}/".lower() for path in self._paths)

    def covers(self, access: Access) -> bool:
        if access.remote:
            return False
        spellings = {access.path, access.real}
        for path in (f"/{each}".lower() for each in spellings):
            if path.endswith(self._endings) or any(folder in path for folder in self._folders):
                return True
        reached = {
            path
            for path in spellings
            if path.endswith(PYPROJECT) or f"{path}/".lower().startswith(self._prefixes)
        }
        # These reach only what is there.
        if (access.glob or access.recursive) and not self._deletes_home(access):
            below = [path for path in self._paths if access.recursive and within(path, access.real)]
            reached.update(filter(os.path.lexists, [*below, *filter(access.may_be, self._paths)]))
        return any(_changes_config(path, access) for path in reached)

    def _deletes_home(self, access: Access) -> bool:
        """Then our files are not the thing to mention."""
        home = os.path.realpath(self._home)
        return access.action == "delete" and (within(home, access.real) or access.may_be(home))


def _changes_config(path: str, access: Access) -> bool:
    if not path.endswith(PYPROJECT):
        return True
    from .pyproject import touches_our_table

    return touches_our_table(path, access)
