"""Helps with files: spells paths canonically, finds git checkouts, and reads, writes and locks safely."""

import errno
import json
import os
import re
import stat
import time
from collections import Counter
from collections.abc import Callable
from functools import lru_cache
from pathlib import PurePath
from typing import Any, NamedTuple
from unicodedata import normalize

from tenterhook._errors import ConfigError

__all__ = [
    "Checkout",
    "canonical",
    "file_text",
    "find_checkout",
    "fold",
    "ignores_case",
    "matching_folder",
    "private_dir",
    "read_json",
    "read_text",
    "wait_for_lock",
    "write_atomically",
]

PROJECT_FILE = "tenterhook.toml"
PYPROJECT = "pyproject.toml"
MAX_CONFIG_BYTES = 1_000_000
MAX_TEXT_BYTES = 10_000_000
_MAX_LINKS = 256  # more than any kernel follows
_MAC_DATA = re.compile(r"/System/Volumes/Data(?=/|$)(/[^/]+)?", re.IGNORECASE)


# Spelling paths.


def canonical(path: str | os.PathLike[str], cache: dict[str, Any] | None = None) -> str:
    """Return the absolute path with links followed, and each name spelt as the disk stores it.

    Every spelling of one file gives the same result. Names that do not exist stay as they are.
    Calls that share a `cache`, which starts as an empty dict, ask the disk about each name only once.
    """
    existing, missing = _resolve(os.fspath(path), {} if cache is None else cache)
    resolved = "/".join((existing, *missing)) or "/"
    # A Mac joins its data volume's top folders to the root, by firmlinks that no call reports as links.
    if (top := _MAC_DATA.match(resolved)) and (os.path.lexists(top[1] or "/") or not os.path.lexists(top[0])):
        existing, missing = _resolve(f"/{resolved.split('/', 4)[4]}" if top[1] else "/", {})
        return "/".join((existing, *missing)) or "/"
    return resolved


def _resolve(path: str, cache: dict[str, Any]) -> tuple[str, list[str]]:
    """Return the part of a path that exists, which is empty for the root, and the names below it."""
    pending = (path if path.startswith("/") else f"{os.getcwd()}/{path}").split("/")[::-1]
    folder, links = "", 0
    missing: list[str] = []
    while pending:
        name = pending.pop()
        if name == ".." and missing:
            missing.pop()
        elif name == "..":
            folder = folder.rpartition("/")[0]
        elif name not in ("", "."):
            if not missing and (step := f"{folder}/{name}") not in cache:
                cache[step] = _look_up(folder, name)
            stored, target = (None, None) if missing else cache[step]
            if stored is None:
                missing.append(name)
            elif target is None or links == _MAX_LINKS:
                folder = f"{folder}/{stored}"
            else:
                folder, links = "" if target.startswith("/") else folder, links + 1
                pending += reversed(target.split("/"))
    return folder, missing


def _look_up(folder: str, name: str) -> tuple[str | None, str | None]:
    """Return a name as it is stored, if it exists, and where it leads, if it is a link."""
    path = f"{folder}/{name}"
    try:
        if stat.S_ISLNK(os.lstat(path).st_mode):
            return name, os.readlink(path)
    except (OSError, ValueError):
        return None, None
    return _stored_name(folder, name), None


def fold(text: str, *, case: bool = True) -> str:
    """Return text to compare, not to open: in one Unicode form and, unless `case` is false, in one case."""
    if text.isascii():
        return text.lower() if case else text
    return normalize("NFC", normalize("NFD", text).casefold() if case else text)


def ignores_case(folder: str) -> bool:
    """Say whether the disk ignores the case of names in a folder, or in the nearest one that exists."""
    folder = _resolve(folder, {})[0] or "/"
    try:
        with os.scandir(folder) as entries:
            name = next((each.name for each in entries if _other_case(each.name) != each.name), None)
    except OSError:
        name = None
    if name is None:  # nothing inside can tell, so the folder above does, if it is on the same disk
        if os.path.ismount(folder):
            return False
        folder, name = os.path.split(folder)
    other = _other_case(name)
    return os.path.lexists(f"{folder}/{other}") and _stored_name(folder, other) != other


def _other_case(name: str) -> str:
    """Swap the case, except of a letter such as ß, which would become two."""
    if name.isascii():
        return name.swapcase()
    return "".join(other if len(other := letter.swapcase()) == 1 else letter for letter in name)


def _stored_name(folder: str, name: str) -> str:
    """Return the disk's spelling of a name that exists. Only if another spelling does too is it looked up."""
    others = [_other_case(name)]
    if not name.isascii():
        others += [normalize("NFC", name), normalize("NFD", name)]
    for other in others:
        if other != name and os.path.lexists(f"{folder}/{other}"):
            return _listed_name(folder, name)
    return name


def _listed_name(folder: str, name: str) -> str:
    try:
        status = os.stat(folder or "/")
        names = _listing(folder or "/", (status.st_ino, status.st_mtime_ns, status.st_ctime_ns))
    except OSError:
        return name
    return names.get(name) or names.get(fold(name, case=False)) or names.get(fold(name), name)


@lru_cache(maxsize=64)
def _listing(folder: str, version: tuple[int, ...]) -> dict[str, str]:
    """Map each name in a folder, and its folded forms, to that name. `version` keeps the cache fresh."""
    names = os.listdir(folder)
    listing = {fold(name, case=case): name for case in (True, False) for name in names}
    return listing | {name: name for name in names}


# Git checkouts, found without starting git.


class Checkout(NamedTuple):
    """A git working tree. Its paths are canonical."""

    root: str
    git_dir: str
    """Holds its HEAD and index."""
    common_dir: str
    """Holds what all worktrees of the repository share, such as the branches."""
    linked: bool
    """Whether it is a linked worktree. Anyone can point at a repository, so that must point back."""

    @property
    def main_root(self) -> str:
        """The root of the repository's main checkout, or the repository itself if that is bare."""
        return (self.common_dir.removesuffix("/.git") or "/") if self.linked else self.root

    def worktrees(self) -> list[str]:
        """List the roots of all the repository's checkouts, with this one first."""
        try:
            entries = sorted(os.listdir(f"{self.common_dir}/worktrees"))
        except OSError:
            return [self.root]
        cache: dict[str, Any] = {}
        markers = (_pointed_at(f"{self.common_dir}/worktrees/{entry}/gitdir", cache) for entry in entries)
        roots = [self.main_root, *(os.path.dirname(marker) for marker in markers if marker)]
        others = (_checkout_at(root, cache) for root in roots if root != self.root)
        return [self.root, *(other.root for other in others if other and _are_related(self, other))]


def find_checkout(folder: str | os.PathLike[str]) -> Checkout | None:
    """Return the innermost checkout that holds a path, which need not exist."""
    cache: dict[str, Any] = {}
    existing = PurePath(_resolve(canonical(folder, cache), cache)[0] or "/")
    for root in (existing, *existing.parents):
        if checkout := _checkout_at(str(root), cache):
            return checkout
    return None


def matching_folder(project_dir: str, path: str) -> str:
    """Return the folder that stands for a project in the worktree that holds a path, or else the project."""
    home = find_checkout(project_dir) if path != project_dir else None
    found = home and find_checkout(path)
    while home and found and found.root not in (home.root, "/"):
        if _are_related(home, found):
            return os.path.normpath(f"{found.root}/{os.path.relpath(canonical(project_dir), home.root)}")
        found = find_checkout(os.path.dirname(found.root))  # out of a submodule or a nested repository
    return project_dir


def _are_related(one: Checkout, other: Checkout) -> bool:
    return one.common_dir == other.common_dir and (other.linked or other.root == one.main_root)


def _checkout_at(root: str, cache: dict[str, Any]) -> Checkout | None:
    marker = os.path.join(root, ".git")
    if os.path.isfile(f"{marker}/HEAD"):
        git_dir = canonical(marker, cache)
    elif os.path.isfile(marker):
        git_dir = _pointed_at(marker, cache) or marker
    else:
        return None
    common_dir = _pointed_at(f"{git_dir}/commondir", cache) or git_dir
    linked = (
        os.path.dirname(git_dir) == f"{common_dir}/worktrees"
        and _pointed_at(f"{git_dir}/gitdir", cache) == marker
        and os.path.isfile(f"{common_dir}/HEAD")
    )
    return Checkout(root, git_dir, common_dir, linked)


def _pointed_at(pointer: str, cache: dict[str, Any]) -> str | None:
    """Return the path that one of git's one-line files holds."""
    if not os.path.isfile(pointer):
        return None
    try:
        with open(pointer, "rb") as file:
            target = os.fsdecode(file.readline(8192)).removeprefix("gitdir: ").rstrip("\r\n")
    except OSError:
        return None
    return canonical(os.path.join(os.path.dirname(pointer), target), cache) if target else None


# Where our own files live.


def _xdg_folder(variable: str, default: str) -> str:
    base = os.environ.get(variable, "")
    return os.path.join(base if os.path.isabs(base) else os.path.expanduser(default), "tenterhook")


def data_dir() -> str:
    """Return the folder for stored data. It may not exist yet, so create it with `private_dir`."""
    return _xdg_folder("XDG_STATE_HOME", "~/.local/state")


def user_config_path() -> str:
    """Return the path of the person's own config file."""
    return os.path.join(_xdg_folder("XDG_CONFIG_HOME", "~/.config"), "config.toml")


def system_config_paths() -> list[str]:
    """List the system's config files, weakest first, which is the reverse of the variable's order."""
    folders = [each for each in os.environ.get("XDG_CONFIG_DIRS", "").split(":") if os.path.isabs(each)]
    paths = [os.path.join(folder, "tenterhook", "config.toml") for folder in folders or ["/etc/xdg"]]
    return [path for path in reversed(dict.fromkeys(paths)) if path != user_config_path()]


def default_config_paths(project_dir: str) -> tuple[str, ...]:
    """List the config files that may apply to a project, weakest first."""
    in_project = [os.path.join(project_dir, name) for name in (PROJECT_FILE, PYPROJECT)]
    return *system_config_paths(), user_config_path(), *in_project


# Reading, writing and locking.


def file_text(path: str | os.PathLike[str]) -> str | None:
    """Return what a file holds, or None unless it is a regular, readable file of up to 10 MB of UTF-8."""
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode) or status.st_size > MAX_TEXT_BYTES:
            return None
        with open(path, "rb") as file:
            return file.read(status.st_size).decode("utf-8-sig")  # a file of /proc has no size, and may wait
    except (OSError, ValueError):
        return None


def read_text(path: str | os.PathLike[str]) -> str:
    """Read a config file that a person keeps, as UTF-8. A `ConfigError` names the file and the cause."""
    try:
        return _read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise _not_utf8(path, error) from None


def read_json(path: str | os.PathLike[str], warn: Callable[[str], object] | None = None) -> dict[str, Any]:
    """Read the object in a JSON file that a person keeps. A file that is absent or blank gives `{}`.

    A `ConfigError` names the file and the cause. `warn` is told of a key that one object has twice.
    """

    def make_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        for key, count in Counter(key for key, _ in pairs).items():
            if warn and count > 1 and key != "//":  # how people write comments in JSON
                warn(f"{path} has the key {key!r} {count} times in one object. Only the last counts.")
        return dict(pairs)

    content = _read_bytes(path) if os.path.lexists(path) else b""
    try:
        document = json.loads(content, object_pairs_hook=make_object)
    except UnicodeDecodeError as error:
        raise _not_utf8(path, error) from None
    except json.JSONDecodeError as error:
        if not error.doc.strip():
            return {}
        message = f"{path} is not valid JSON: {error}."
        if error.doc.startswith(("/", ",", "}", "]"), error.pos):
            message += " JSON allows no comments and no trailing commas."
        raise ConfigError(message) from None
    except (ValueError, RecursionError) as error:  # a huge number, or deep nesting
        raise ConfigError(f"{path} cannot be read: {error}.") from None
    if not isinstance(document, dict):
        raise ConfigError(f"{path} must hold a JSON object.")
    return document


def _read_bytes(path: str | os.PathLike[str]) -> bytes:
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):  # reading a pipe would wait for ever
            raise ConfigError(f"{path} is not a regular file.")
        if status.st_size > MAX_CONFIG_BYTES:
            raise ConfigError(f"{path} is over the limit of {MAX_CONFIG_BYTES:,} bytes for a config file.")
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        raise ConfigError(f"{path} cannot be read: {error.strerror}.") from None


def _not_utf8(path: str | os.PathLike[str], error: UnicodeDecodeError) -> ConfigError:
    return ConfigError(f"{path} is not UTF-8 text (see byte {error.start}). Save it as UTF-8.")


def private_dir(path: str) -> str:
    """Create a folder and its missing parents, each for the owner alone, and return its path."""
    if not os.path.isdir(path):
        private_dir(os.path.dirname(os.path.abspath(path)))
        os.makedirs(path, 0o700, exist_ok=True)
    return path


def wait_for_lock(descriptor: int, seconds: float) -> bool:
    """Lock an open file against every other holder. Return False if that takes more than `seconds`.

    Closing the file frees the lock, and so does the end of the process, so it is never stale.
    """
    import fcntl  # Windows has none, and must get far enough to be told that it is not supported

    deadline = time.monotonic() + seconds
    while True:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        except BlockingIOError:
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.002)


def write_atomically(path: str | os.PathLike[str], data: bytes, new_mode: int = 0o666) -> None:
    """Replace a file's content wholly or not at all. Symlinks and an existing mode are kept."""
    target = canonical(path)
    exists = os.path.exists(target)
    if exists and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), os.fspath(path))
    temporary = os.path.join(os.path.dirname(target), f".tenterhook-{os.urandom(6).hex()}.tmp")
    descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, new_mode)
    try:
        with open(descriptor, "wb") as file:
            if exists:
                os.fchmod(descriptor, os.stat(target).st_mode & 0o7777)
            file.write(data)
        os.replace(temporary, target)
    except BaseException:
        os.unlink(temporary)
        raise
