"""Finding installed plugins through their entry points."""

import importlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypedDict

from tenterhook._engine import reserved
from tenterhook._errors import TenterhookError
from tenterhook._storage import documents
from tenterhook._storage.files import data_dir

GROUP, OPTIONAL_GROUP = "tenterhook", "tenterhook.optional"


class EntryPoint(TypedDict):
    name: str
    value: str
    group: str
    optional: bool
    distribution: str
    version: str


def scan(group: str = GROUP) -> list[EntryPoint]:
    """The entry points of one of our groups. That of the plugins takes in the optional ones."""
    return _of_group(_scan_all(), group)


def _of_group(points: list[EntryPoint], group: str) -> list[EntryPoint]:
    groups = (GROUP, OPTIONAL_GROUP) if group == GROUP else (group,)
    return [point for point in points if point["group"] in groups]


def _scan_all() -> list[EntryPoint]:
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
                        group=point.group,
                        optional=point.group == OPTIONAL_GROUP,
                        distribution=name,
                        version=version,
                    )
                    for point in points
                    if point.group.partition(".")[0] == GROUP
                )
    ours = {point["name"] for point in found if point["distribution"] == "tenterhook"}
    if missing := [name for name in reserved.DEFAULT_PLUGINS if name not in ours]:
        raise TenterhookError(
            f"The built-in plugins ({', '.join(missing)}) cannot be found, so nothing would be guarded: "
            "our dist-info folder is missing or damaged. Reinstall tenterhook, or bundle that too."
        )
    return found


def scan_cached(*, thorough: bool = False, group: str = GROUP) -> list[EntryPoint]:
    """`scan` for a hook process, which can't afford to import importlib_metadata every time.

    Installing or removing a package changes its folder's modification time. An entry point edited in
    place does not, and only a `thorough` call notices that.
    """
    from binascii import crc32

    path = os.path.join(data_dir(), "cache", f"entry-points-{crc32(ascii(sys.path).encode()):08x}.json")
    folders = [_stamp(folder) for folder in sys.path]
    with suppress(TenterhookError, KeyError):
        cache = documents.read(path)
        if cache["folders"] == folders and (not thorough or cache["files"] == _metadata_stamps()):
            return _of_group(cache["all_groups"], group)
    files, found = _metadata_stamps(), _scan_all()
    if group == GROUP:  # a look for a client may be part of a dry run, which stores nothing
        with suppress(OSError):  # a read-only home only makes us slower
            documents.write(path, {"folders": folders, "files": files, "all_groups": found})
    return _of_group(found, group)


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
    """A cloned repository could pose as a plugin, wherever sys.path leads into it by accident."""
    hidden = [(index, folder) for index, folder in enumerate(sys.path) if _is_accidental(index, folder)]
    for index, _ in reversed(hidden):
        del sys.path[index]
    try:
        yield
    finally:
        for index, folder in hidden:
            sys.path.insert(index, folder)


def _is_accidental(index: int, folder: str) -> bool:
    """`python -m` and `-c` put the working directory first, and a relative PYTHONPATH follows it around."""
    variable = os.environ.get("PYTHONPATH")
    relative = [each for each in variable.split(os.pathsep) if not os.path.isabs(each)] if variable else []
    suspects = [*relative, "."] if index == 0 or not os.path.isabs(folder) else relative
    if not any(_is_same(folder, suspect) for suspect in suspects):
        return False
    # A program's own folder is where `pip install --target` puts its plugins, and perhaps us.
    main = sys.modules.get("__main__")
    script = getattr(main, "__file__", None) if getattr(main, "__spec__", None) is None else None
    ours = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    is_script_folder = (
        script is not None and os.path.isfile(script) and _is_same(folder, os.path.dirname(script))
    )
    return not (is_script_folder or _is_same(folder, ours))


def _is_same(one: str, other: str) -> bool:
    try:
        return os.path.samefile(one or ".", other or ".")
    except OSError:
        return False
