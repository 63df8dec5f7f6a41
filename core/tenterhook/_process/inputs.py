"""The files that loading the plugins depended on, so that a worker knows when it is stale."""

import os
import site
import stat
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import wraps
from importlib.util import source_from_cache
from typing import Any

from tenterhook.files import data_dir

_stat, _lstat = os.stat, os.lstat
_SECOND = 10**9


class Inputs:
    """Of a file that was read, any change counts. Of one that was looked for, only that it comes or goes."""

    def __init__(self) -> None:
        self._stamps: dict[tuple[str, bool], object] = {}
        self._is_loading = False
        # Installing or removing a package changes its folder, so the files in it need no watching.
        installed = (os.path.dirname(os.__file__), *site.getsitepackages(), site.getusersitepackages())
        unwatched = (*installed, os.path.join(data_dir(), "cache"), "/dev", "/proc", "/sys")
        self._unwatched = tuple(folder + os.sep for folder in unwatched)
        for folder in sys.path:
            self._stamps[folder, True] = _stamp(folder, True)
        for module in list(sys.modules.values()):
            self._note(getattr(module, "__file__", None), True)
        sys.addaudithook(self._hear)

    def changed(self) -> bool:
        return any(_stamp(*key) != stamp for key, stamp in list(self._stamps.items()))

    @contextmanager
    def loading(self) -> Iterator[None]:
        """Outside this block only imports count: what a hook opens, it reads afresh each time."""
        # Looking for a file raises no audit event, and `os.path` and `pathlib` look through these two.
        os.stat, os.lstat = self._noting(_stat), self._noting(_lstat)
        self._is_loading = True
        try:
            yield
        finally:
            self._is_loading = False
            os.stat, os.lstat = _stat, _lstat

    def _noting(self, look: Callable[..., os.stat_result]) -> Any:
        @wraps(look)
        def noting(path: Any, **options: Any) -> os.stat_result:
            if self._is_loading:
                self._note(path, False)
            return look(path, **options)

        for able in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            if look in able:  # `shutil` asks when it is imported
                able.add(noting)
        return noting

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            path, _, flags = arguments
            if isinstance(path, str) and path.endswith(".pyc"):
                with suppress(ValueError):  # it is not an import's
                    path = source_from_cache(path)
                self._note(path, True)
            elif self._is_loading and flags & os.O_ACCMODE != os.O_WRONLY:
                self._note(path, True)
        elif event == "exec":  # a file beside a local plugin is imported without a look for its .pyc
            if (path := getattr(arguments[0], "co_filename", "")).endswith(".py"):
                self._note(path, True)
        elif event in ("os.listdir", "os.scandir") and self._is_loading:
            self._note(arguments[0] or ".", True)

    def _note(self, path: object, was_read: bool) -> None:
        if isinstance(path, str | bytes | os.PathLike):
            name = os.fsdecode(path)  # a relative one stays so, and follows the working directory
            if (name, was_read) not in self._stamps and not (name + os.sep).startswith(self._unwatched):
                self._stamps[name, was_read] = _stamp(name, was_read)


def _stamp(path: str, was_read: bool) -> object:
    stamp: list[object] = []
    try:
        found = _lstat(path)
        if stat.S_ISLNK(found.st_mode):
            stamp.append(os.readlink(path))
            found = _stat(path)
    except (OSError, ValueError) as error:
        return [*stamp, type(error)]
    if not was_read:
        return [*stamp, found.st_mode]
    if found.st_ctime_ns % _SECOND == 0 and abs(time.time_ns() - found.st_ctime_ns) < 2 * _SECOND:
        return object()  # this disk keeps whole seconds, so a second save might not show
    return [*stamp, found.st_mode, found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns]
