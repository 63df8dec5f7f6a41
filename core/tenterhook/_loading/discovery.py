"""Finds installed plugins, clients, stores and commands through their entry points, and imports them."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import importlib_metadata

from tenterhook._errors import ConfigError, PluginError, TenterhookError, describe, suggest
from tenterhook._stores import Store

if TYPE_CHECKING:
    from importlib_metadata import IDistribution  # which version 8.0 lacks

GROUP = "tenterhook"
WORKSTATION_GROUP = "tenterhook.workstation"
OPTIONAL_GROUP = "tenterhook.optional"
COMMANDS_GROUP = "tenterhook.commands"
STORES_GROUP = "tenterhook.stores"
_DEFAULT_PLUGINS = (
    "audit",
    "checkpoints",
    "context",
    "large_output",
    "log",
    "permissions",
    "redact",
    "summary",
)


class EntryPoint(NamedTuple):
    """An entry point, with the distribution that it belongs to."""

    name: str
    value: str
    group: str
    distribution: str
    version: str
    needs: list[str]
    """What its distribution requires of tenterhook."""


def scan(group: str = GROUP) -> list[EntryPoint]:
    """List the entry points of one of our groups. That of the plugins takes in their other two groups.

    Damaged metadata may hide a guard, so it is an error. It does not stop a command, which may be the cure.
    """
    points, problems = _scan_all(tuple((folder, _modified(folder)) for folder in sys.path))
    if problems and group != COMMANDS_GROUP:
        raise TenterhookError(problems[0])
    groups = (GROUP, WORKSTATION_GROUP, OPTIONAL_GROUP) if group == GROUP else (group,)
    return [point for point in points if point.group in groups]


def names(group: str) -> list[str]:
    """List the names in one of our groups, without importing anything."""
    return sorted({point.name for point in scan(group)})


def entry_point(group: str, name: str) -> EntryPoint:
    """Return the entry point of one of those names. Two of one name are an error."""
    first, *others = (point for point in scan(group) if point.name == name)
    if others:
        raise TenterhookError(
            f"Both {first.distribution} and {others[0].distribution} provide {name!r} in {group}. "
            "Uninstall one of the two."
        )
    return first


def load(value: str) -> object:
    """Import what an entry point names: `module` or `module:attribute`."""
    with _without_working_directory():
        return importlib_metadata.EntryPoint(name="", value=value, group=GROUP).load()


def load_plugin(point: EntryPoint) -> object:
    """Import a plugin, unless its package asks for a later tenterhook, on which it might rely to guard."""
    for requirement in point.needs:
        if _is_too_old_for(requirement):
            ours = importlib_metadata.version(GROUP)
            raise PluginError(f"it needs {requirement}, and this is {ours}. Upgrade tenterhook")
    return load(point.value)


def _is_too_old_for(text: str) -> bool:
    from packaging.requirements import Requirement  # it is slow to import, and seldom needed
    from packaging.version import Version

    requirement, ours = Requirement(text), Version(importlib_metadata.version(GROUP))
    if requirement.marker is not None and not requirement.marker.evaluate():
        return False
    unmet = [each for each in requirement.specifier if not each.contains(ours, prereleases=True)]
    floors = [each.version.removesuffix(".*") for each in unmet if each.operator in (">", ">=", "~=", "==")]
    return any(Version(floor) >= ours for floor in floors)


def store_for(given: Store | str) -> Store:
    """Make the store that a URL names. Errors show the scheme alone, as the rest may hold a password."""
    if not isinstance(given, str):
        if not callable(getattr(given, "open", None)):
            raise TypeError(f"store takes a URL or an object with `open`, not a {type(given).__name__}.")
        return given
    scheme, is_url, _ = given.partition("://")
    if not is_url:
        raise ConfigError("The store must be a URL, such as redis://localhost/0.")
    known = names(STORES_GROUP)
    if (scheme := scheme.lower()) not in known:
        raise ConfigError(f"No store is installed for {scheme}:// URLs. {suggest(scheme, known)}")
    try:
        make_store: Any = load(entry_point(STORES_GROUP, scheme).value)
        store: Store = make_store(given)
    except Exception as error:
        raise ConfigError(f"The {scheme} store cannot be set up: {describe(error)}.") from None
    return store


# Reading the distributions' metadata.


class _Copy(NamedTuple):
    """A distribution with its name and version, which are slow to parse. Both are empty if it is damaged."""

    distribution: IDistribution
    name: str
    version: str


@lru_cache(maxsize=1)
def _scan_all(version: object) -> tuple[list[EntryPoint], list[str]]:
    """Return all our entry points, and what is damaged. `version` changes when a package is installed."""
    found: list[EntryPoint] = []
    problems = []
    with _without_working_directory():
        for copies in _copies_of_each_plugin():
            try:
                if copy := _installed_copy(copies):
                    found += _entry_points(copy)
            except Exception as error:
                place = copies[0].distribution.locate_file("")
                problems.append(f"A plugin's metadata in {place} is damaged ({error}). Reinstall it.")
    ours = {point.name for point in found if point.distribution == "tenterhook"}
    if missing := [name for name in _DEFAULT_PLUGINS if name not in ours]:
        problems.append(
            f"The built-in plugins ({', '.join(missing)}) cannot be found, so nothing would be guarded: "
            "our dist-info folder is missing or damaged. Reinstall tenterhook, or bundle that too."
        )
    return found, problems


def _modified(folder: str) -> int | None:
    try:
        return os.stat(folder).st_mtime_ns
    except OSError:
        return None


def _entry_points(copy: _Copy) -> list[EntryPoint]:
    distribution, name, version = copy
    if not name:
        raise ValueError("it has no name or no version")
    requirements = [] if name == GROUP else distribution.requires or []
    needs = [each for each in requirements if re.match(r"(?i)tenterhook(?![\w.-])", each)]
    return [
        EntryPoint(point.name, point.value, point.group, name, version, needs)
        for point in distribution.entry_points
        if point.group.partition(".")[0] == GROUP
    ]


def _copies_of_each_plugin() -> list[list[_Copy]]:
    """Group the distributions that mention us by name, each group in the order of sys.path."""
    copies: dict[str, list[_Copy]] = {}
    existing = [each for each in sys.path if os.path.exists(each or ".")]  # the rest would be tried as zips
    for distribution in importlib_metadata.distributions(path=existing):
        folder = getattr(getattr(distribution, "_path", None), "name", "")  # no public member tells it
        if folder.startswith(("~", "-")):  # pip renames what it is about to delete, and may not get that far
            continue
        # Looking before parsing keeps somebody else's damaged metadata from being our error.
        try:
            if GROUP not in (distribution.read_text("entry_points.txt") or ""):
                continue
        except UnicodeError:
            continue
        copy = _identify(distribution)
        name = copy.name or os.path.splitext(folder)[0].partition("-")[0]
        copies.setdefault(re.sub(r"[-_.]+", "-", name.lower()), []).append(copy)
    return list(copies.values())


def _identify(distribution: IDistribution) -> _Copy:
    try:
        metadata: Any = distribution.metadata
        return _Copy(distribution, metadata["Name"] or "", metadata["Version"] or "")
    except Exception:  # which one depends on the damage, and on importlib_metadata's version
        return _Copy(distribution, "", "")


def _installed_copy(copies: list[_Copy]) -> _Copy | None:
    """Pick the copy that Python would import from. None if an uninstall left only scraps of metadata."""
    if not (whole := [each for each in copies if each.name]):
        return next(filter(_has_code, copies), None)  # which is reported as damaged, not dropped in silence
    folder = whole[0].distribution.locate_file("")
    rivals = [each for each in whole if each.distribution.locate_file("") == folder]
    if len(rivals) == 1:
        return rivals[0]
    return max(rivals, key=lambda each: (_has_code(each), [*map(int, re.findall(r"\d+", each.version))]))


def _has_code(copy: _Copy) -> bool:
    points = [point for point in copy.distribution.entry_points if point.group.partition(".")[0] == GROUP]
    return any(find_spec(point.module.partition(".")[0]) for point in points)


# Keeping the working directory out of imports.


@contextmanager
def _without_working_directory() -> Iterator[None]:
    """Hide the entries of sys.path that are there by accident, or a repository could pose as a plugin."""
    hidden = [(index, folder) for index, folder in enumerate(sys.path) if _is_accidental(index, folder)]
    for index, _ in reversed(hidden):
        del sys.path[index]
    try:
        yield
    finally:
        for index, folder in hidden:
            sys.path.insert(index, folder)


def _is_accidental(index: int, folder: str) -> bool:
    """Say whether an entry comes from `python -m` or `-c`, or from a relative PYTHONPATH."""
    variable = os.environ.get("PYTHONPATH")
    relative = [each for each in variable.split(os.pathsep) if not os.path.isabs(each)] if variable else []
    suspects = [*relative, "."] if index == 0 or not os.path.isabs(folder) else relative
    if not any(_is_same(folder, suspect) for suspect in suspects):
        return False
    # A program's own folder is where `pip install --target` puts its plugins, and perhaps us.
    main = sys.modules.get("__main__")
    script = getattr(main, "__file__", None) if getattr(main, "__spec__", None) is None else None
    ours = str(Path(__file__).parents[2])
    is_script_folder = (
        script is not None and os.path.isfile(script) and _is_same(folder, os.path.dirname(script))
    )
    return not (is_script_folder or _is_same(folder, ours))


def _is_same(one: str, other: str) -> bool:
    try:
        return os.path.samefile(one or ".", other or ".")
    except OSError:
        return False
