"""Finding installed plugins through their entry points."""

import importlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypedDict

from tenterhook._errors import TenterhookError
from tenterhook._storage import documents as _store
from tenterhook._storage.files import data_dir

GROUP, OPTIONAL_GROUP = "tenterhook", "tenterhook.optional"


class EntryPoint(TypedDict):
    name: str
    value: str
    optional: bool
    distribution: str
    version: str


def scan() -> list[EntryPoint]:
    from importlib_metadata import distributions

    found: list[EntryPoint] = []
    seen: set[str] = set()
    with _without_working_directory():
        for distribution in distributions():
            # Looking before parsing keeps somebody else's damaged metadata from being our error.
            try:
                text = distribution.read_text("entry_points.txt")
            except UnicodeError:
                continue
            if GROUP not in (text or ""):
                continue
            try:
                name, version, points = distribution.name, distribution.version, distribution.entry_points
            except Exception as error:
                place = distribution.locate_file("")
                raise TenterhookError(
                    f"A plugin's metadata in {place} is damaged ({error}). Reinstall it."
                ) from None
            if (normal := name.lower().replace("_", "-")) not in seen:  # an earlier copy on sys.path wins
                seen.add(normal)
                found += (
                    EntryPoint(
                        name=point.name,
                        value=point.value,
                        optional=point.group == OPTIONAL_GROUP,
                        distribution=name,
                        version=version,
                    )
                    for point in points
                    if point.group in (GROUP, OPTIONAL_GROUP)
                )
    return found


def scan_cached(*, thorough: bool) -> list[EntryPoint]:
    """`scan` for a hook process, which can't afford to import importlib_metadata every time.

    Installing or removing a package changes its folder's modification time. An entry point edited in
    place does not, and only a `thorough` call notices that.
    """
    from binascii import crc32

    path = os.path.join(data_dir(), "cache", f"entry-points-{crc32(ascii(sys.path).encode()):08x}.json")
    folders = [_stamp(folder) for folder in sys.path]
    with suppress(TenterhookError, KeyError):
        cache = _store.read(path)
        if cache["folders"] == folders and (not thorough or cache["files"] == _metadata_stamps()):
            cached: list[EntryPoint] = cache["entry_points"]
            return cached
    files, found = _metadata_stamps(), scan()
    with suppress(OSError):  # a read-only home only makes us slower
        _store.write(path, {"folders": folders, "files": files, "entry_points": found})
    return found


def _stamp(path: str) -> list[Any]:
    try:
        return [path, os.stat(path).st_mtime_ns]
    except OSError:
        return [path, None]


def _metadata_stamps() -> list[list[Any]]:
    return [
        _stamp(os.path.join(folder, name, "entry_points.txt"))
        for folder in sys.path
        if os.path.isdir(folder) and os.access(folder, os.R_OK)
        for name in sorted(os.listdir(folder))
        if name.endswith("-info")
    ]


def load(value: str) -> object:
    """Import what an entry point names: `module` or `module:attribute`."""
    module, _, attributes = value.partition("[")[0].partition(":")
    with _without_working_directory():
        target: object = importlib.import_module(module.strip())
    for attribute in filter(None, attributes.strip().split(".")):
        target = getattr(target, attribute)
    return target


@contextmanager
def _without_working_directory() -> Iterator[None]:
    """`python -m` and `-c` put it first on sys.path, where a cloned repository could pose as a plugin."""
    first = sys.path[0] if sys.path else None
    try:
        hide = first is not None and os.path.samefile(first or ".", ".")
    except OSError:
        hide = False
    if not hide or first is None:
        yield
        return
    del sys.path[0]
    try:
        yield
    finally:
        sys.path.insert(0, first)
