"""Finding installed plugins through their entry points."""

from __future__ import annotations

import importlib
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypedDict

from tenterhook import _stores
from tenterhook._engine import reserved
from tenterhook._errors import ConfigError, TenterhookError, describe, suggest
from tenterhook._stores import Store
from tenterhook.files import data_dir

if TYPE_CHECKING:
    from importlib_metadata import IDistribution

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
    return _of_group(_scan_once(repr([_stamp(folder) for folder in sys.path])), group)


@lru_cache(maxsize=1)
def _scan_once(version: str) -> list[EntryPoint]:
    return _scan_all()


def _of_group(points: list[EntryPoint], group: str) -> list[EntryPoint]:
    groups = (GROUP, OPTIONAL_GROUP) if group == GROUP else (group,)
    return [point for point in points if point["group"] in groups]


def _scan_all() -> list[EntryPoint]:
    found: list[EntryPoint] = []
    with _without_working_directory():
        for copies in _copies_of_each_plugin():
            try:
                if (distribution := _installed_copy(copies)) is None:
                    continue
                name, version, points = distribution.name, distribution.version, distribution.entry_points
                if not name:  # an older importlib_metadata does not raise
                    raise ValueError("it has no name")
            except Exception as error:
                place = copies[0].locate_file("")
                raise TenterhookError(
                    f"A plugin's metadata in {place} is damaged ({error}). Reinstall it."
                ) from None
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


def _copies_of_each_plugin() -> list[list[IDistribution]]:
    """Group the distributions that mention us by name, each group in the order of sys.path."""
    from importlib_metadata import distributions

    copies: dict[str, list[IDistribution]] = {}
    for distribution in distributions():
        folder = getattr(getattr(distribution, "_path", None), "name", "")  # no public member tells it
        if folder.startswith(("~", "-")):  # pip renames what it is about to delete, and may not get that far
            continue
        # Looking before parsing keeps somebody else's damaged metadata from being our error.
        try:
            if GROUP not in (distribution.read_text("entry_points.txt") or ""):
                continue
        except UnicodeError:
            continue
        name = _name(distribution) or os.path.splitext(folder)[0].partition("-")[0]
        copies.setdefault(re.sub(r"[-_.]+", "-", name.lower()), []).append(distribution)
    return list(copies.values())


def _installed_copy(copies: list[IDistribution]) -> IDistribution | None:
    """Pick the copy that Python would import from. None if an uninstall left only scraps of metadata."""
    if not (whole := [each for each in copies if _name(each)]):
        return next(filter(_has_code, copies), None)  # which is reported as damaged, not dropped in silence
    rivals = [each for each in whole if each.locate_file("") == whole[0].locate_file("")]
    if len(rivals) == 1:
        return rivals[0]
    return max(rivals, key=lambda each: (_has_code(each), [*map(int, re.findall(r"\d+", each.version))]))


def _name(distribution: IDistribution) -> str | None:
    try:
        return distribution.name
    except Exception:  # which one depends on the damage, and on importlib_metadata's version
        return None


def _has_code(distribution: IDistribution) -> bool:
    from importlib.util import find_spec

    points = [point for point in distribution.entry_points if point.group.partition(".")[0] == GROUP]
    return any(find_spec(point.module.partition(".")[0]) for point in points)


def scan_cached(*, thorough: bool = False, group: str = GROUP) -> list[EntryPoint]:
    """`scan` for a hook process, which can't afford to import importlib_metadata every time.

    Installing or removing a package changes its folder's modification time. An entry point edited in
    place does not, and only a `thorough` call notices that.
    """
    from binascii import crc32

    path = os.path.join(data_dir(), "cache", f"entry-points-{crc32(ascii(sys.path).encode()):08x}.json")
    folders = [_stamp(folder) for folder in sys.path]
    with suppress(TenterhookError, KeyError):
        cache = _stores.read(path)
        if cache["folders"] == folders and (not thorough or cache["files"] == _metadata_stamps()):
            return _of_group(cache["all_groups"], group)
    files, found = _metadata_stamps(), _scan_all()
    if group == GROUP:  # a look for a client may be part of a dry run, which stores nothing
        with suppress(OSError):  # a read-only home only makes us slower
            _stores.write(path, {"folders": folders, "files": files, "all_groups": found})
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


def names(group: str) -> list[str]:
    """List the names in one of our groups, without importing anything."""
    return sorted({point["name"] for point in scan(group)})


def target(group: str, name: str) -> str:
    """Return what the entry point of one of those names points at. Two of one name are an error."""
    first, *others = (point for point in scan(group) if point["name"] == name)
    if others:
        raise TenterhookError(
            f"Both {first['distribution']} and {others[0]['distribution']} provide {name!r} in {group}. "
            "Uninstall one of the two."
        )
    return first["value"]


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


# From a URL to a store, through the entry points of the group `tenterhook.stores`.


def store_for(given: Store | str) -> Store:
    """Errors name the scheme alone, since the rest of a URL may hold a password."""
    if not isinstance(given, str):
        if not callable(getattr(given, "open", None)):
            raise TypeError(f"store takes a URL or an object with `open`, not a {type(given).__name__}.")
        return given
    scheme, is_url, _ = given.partition("://")
    if not is_url:
        raise ConfigError("The store must be a URL, such as redis://localhost/0.")
    known = {point["name"]: point["value"] for point in scan("tenterhook.stores")}
    if (scheme := scheme.lower()) not in known:
        raise ConfigError(f"No store is installed for {scheme}:// URLs. {suggest(scheme, known)}")
    try:
        make_store: Any = load(known[scheme])
        store: Store = make_store(given)
    except Exception as error:
        raise ConfigError(f"The {scheme} store cannot be set up: {describe(error)}.") from None
    return store
