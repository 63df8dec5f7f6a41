"""Says where a path leads: into the workspace, to scratch space, or elsewhere."""

from __future__ import annotations

import os
import re
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

from tenterhook import Event, data_dir
from tenterhook.files import Checkout, canonical, find_checkout, fold
from tenterhook.hosts import Folders, folders_of
from tenterhook.shell import DOWNLOAD, UNKNOWN, Access
from tenterhook_plugins._lookups import disk_lookup, look_up

XDG_FOLDERS = {"XDG_CONFIG_HOME": ".config/", "XDG_DATA_HOME": ".local/share/", "XDG_CACHE_HOME": ".cache/"}


class Workspace:
    """Knows the folders that matter to one call, and looks each fact up at most once."""

    def __init__(self, event: Event, more_roots: list[str], secrets: list[str], scratch: list[str]) -> None:
        self.event = event
        self.home = os.path.abspath(os.path.expanduser("~"))
        self.project = event.checkout
        self._checkouts: dict[str, Checkout | None] = {}
        self._more_roots = more_roots
        self._secrets = secrets
        self._scratch = scratch

    def _locate(self, setting: str, project: str) -> str:
        """Return a path from the settings, where a relative one starts at the project."""
        return os.path.normpath(os.path.join(project, os.path.expanduser(os.path.expandvars(setting))))

    def checkout_of(self, folder: str) -> Checkout | None:
        if folder not in self._checkouts:
            self._checkouts[folder] = look_up((find_checkout, folder), lambda: find_checkout(folder))
        return self._checkouts[folder]

    @cached_property
    def client_folders(self) -> Folders:
        event = self.event
        key = (folders_of, event.host, event.project_dir, repr(event.metadata))
        return look_up(key, lambda: folders_of(event))

    @cached_property
    def roots(self) -> list[str]:
        """The folders that count as the workspace, apart from other worktrees."""
        began = self.event.project_dir
        # A session that began in a worktree does not gain the main checkout by going there.
        moved = self.project != began and (checkout := self.checkout_of(self.project)) and checkout.linked
        more = [self._locate(root, began) for root in self._more_roots]
        return with_real([began, *([self.project] if moved else []), *more, *self.client_folders.workspaces])

    @cached_property
    def _projects(self) -> list[str]:
        return with_real([self.event.project_dir, self.project])

    @cached_property
    def _other_checkouts(self) -> list[str]:
        checkout = self.checkout_of(self.event.project_dir)
        return checkout.worktrees()[1:] if checkout else []

    @cached_property
    def worktrees(self) -> list[str]:
        """The roots of the repository's linked worktrees, apart from the one where the session began."""
        checkout = self.checkout_of(self.event.project_dir)
        return [root for root in self._other_checkouts if checkout and root != checkout.main_root]

    @cached_property
    def _in_every_checkout(self) -> list[str]:
        """The project, and the folder that stands for it in each other checkout."""
        began = self.event.project_dir
        checkout = self.checkout_of(began)
        below = os.path.relpath(canonical(began), checkout.root) if checkout else "."
        return [began, *(os.path.normpath(f"{root}/{below}") for root in self._other_checkouts)]

    @cached_property
    def homes(self) -> list[str]:
        """Our home folder, and `~` for that of another machine."""
        return [*with_real([self.home]), "~"]

    @cached_property
    def xdg_folders(self) -> list[tuple[str, str]]:
        """Each folder that an XDG variable names, folded, and the folder at home that it stands for."""
        named = ((os.environ.get(variable, "").rstrip("/"), start) for variable, start in XDG_FOLDERS.items())
        return [(f"{fold(folder)}/", start) for folder, start in named if folder]

    @cached_property
    def tmp(self) -> list[str]:
        own = os.path.normpath(os.environ.get("TMPDIR", ""))
        usual = ["/tmp", "/private/tmp"]
        return with_real([*usual, own] if os.path.isabs(own) and own not in ("/", self.home) else usual)

    @cached_property
    def scratch(self) -> list[str]:
        # `$TMPDIR` may be unset or empty, and then names nothing.
        named = [each for each in self._scratch if all(map(os.environ.get, re.findall(r"\$\{?(\w+)", each)))]
        projects = dict.fromkeys((self.event.project_dir, self.project))
        return [canonical(self._locate(folder, project)) for folder in named for project in projects]

    @cached_property
    def checkpoint_stores(self) -> list[str]:
        """The folder that holds the checkpoints, in each spelling."""
        return with_real([os.path.join(data_dir(), "checkpoints")])

    @cached_property
    def named_secrets(self) -> list[str]:
        """The `secrets` setting, as patterns of whole paths. A bare name matches in any folder."""
        names = [secret.rstrip("/") for secret in self._secrets]
        paths = [
            self._locate(name, each) for name in names if "/" in name for each in self._in_every_checkout
        ]
        return with_real(paths) + [f"*/{name}" for name in names if "/" not in name]

    def is_named_secret(self, path: str) -> bool:
        """Say whether a path is at or below an entry of the `secrets` setting."""
        return any(fnmatchcase(f"{fold(path)}/", f"{fold(pattern)}/*") for pattern in self.named_secrets)

    def names_below_root(self, path: str) -> list[str] | None:
        """Return a real path's names from the nearest workspace root down, or None if it is outside."""
        roots = [root for root in self.roots if within(path, root)]
        roots = roots or [root for root in self.worktrees if within(path, root)]
        return path[len(max(roots, key=len)) :].strip("/").split("/") if roots else None

    def holds(self, access: Access) -> bool:
        return not access.remote and self.names_below_root(access.real) is not None

    def in_git(self, access: Access) -> bool:
        # In lower case, as macOS compares names.
        return not access.remote and ".git" in map(str.lower, self.names_below_root(access.real) or ())

    def is_outside(self, access: Access) -> bool:
        """Say whether a path is surely neither in the workspace nor among temporary files."""
        known = access.real.replace(DOWNLOAD, UNKNOWN).partition(UNKNOWN)[0]
        if not access.known and any(f"{root}/".startswith(known) for root in self.roots + self.tmp):
            return False
        if self.holds(access):
            return False
        # A home folder that lies in /tmp, as in some containers, is no scratch space.
        at_home = any(within(known, home) for home in self.homes if home not in ("/", *self.tmp))
        return at_home or not any(within(known, folder) for folder in self.tmp)

    def is_scratch(self, access: Access) -> bool:
        """Say whether a path is a client's plan or memory, or is named and below a scratch folder."""
        is_one_path = access.known and not (access.remote or access.glob)
        empties_a_folder = access.action == "delete" and access.recursive
        if is_one_path and not empties_a_folder and self.client_folders.is_scratch(access.real):
            return True
        return any(self._is_named_below(folder, access) for folder in self.scratch)

    def _is_named_below(self, folder: str, access: Access) -> bool:
        if access.remote or not access.real.startswith(f"{folder}/") or not access.understood:
            return False
        # `run-*` names some of what is there, while `*`, `.*` and `*.log` may be anybody's.
        if access.glob and re.match(r"/\.?[*?[]", access.real.removeprefix(folder)):
            return False
        # A scratch folder that is also listed as a further workspace is still scratch.
        roots = [root for root in self.roots if root != folder or root in self._projects]
        kept = [each for each in roots + self.homes + self.worktrees if within(each, folder)]
        return all(
            path.startswith(f"{folder}/")
            and not any(within(path, each) or within(each, path) for each in kept)
            for path in (map(canonical, access.paths()) if access.glob else [access.real])
        )


def with_real(paths: list[str]) -> list[str]:
    """List each path as it is given, and in its canonical spelling."""
    return list(_with_real(*paths))


@disk_lookup
def _with_real(*paths: str) -> tuple[str, ...]:
    cache: dict[str, Any] = {}
    return tuple(dict.fromkeys([*paths, *(canonical(path, cache) for path in paths)]))


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def text_of(path: str, limit: int = -1) -> str | None:
    """Return the text of a regular file, up to a limit, or None if it cannot be read."""
    if not os.path.isfile(path):
        return None
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            return file.read(limit)
    except OSError:
        return None
