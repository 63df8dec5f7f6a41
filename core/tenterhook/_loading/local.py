"""Importing a plugin from its file, and the files that it imports from beside it."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType

from tenterhook._engine.registry import has_hooks, hook_classes
from tenterhook._errors import PluginError
from tenterhook.files import canonical


class _FreshLoader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        """Compiled afresh: a .pyc can't tell apart two saves within one second."""
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)


class _Neighbours:
    """Asked last for a module, so that a file beside a plugin never hides an installed one."""

    def __init__(self) -> None:
        self._folders: list[str] = []
        self.found: dict[str, tuple[str, str]] = {}
        """Each module's plugin folder, and its own file or folder."""

    def prefer(self, folder: str) -> None:
        if self not in sys.meta_path:
            sys.meta_path.append(self)
        self._folders = [folder, *(other for other in self._folders if other != folder)]
        # Another folder's `helpers` must not stand in for this one's.
        stale = {name for name, (home, _) in self.found.items() if home != folder}
        for name in [name for name in sys.modules if name.partition(".")[0] in stale]:
            del sys.modules[name]
        for name in stale:
            del self.found[name]

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        for folder in self._folders if path is None else ():
            sys.path_importer_cache.pop(folder, None)  # its listing may be a moment too old
            if (spec := PathFinder.find_spec(name, [folder])) is not None:
                if isinstance(spec.loader, SourceFileLoader):
                    spec.loader = _FreshLoader(name, spec.loader.path)
                is_package = spec.submodule_search_locations is not None
                self.found[name] = folder, os.path.join(folder, name) if is_package else str(spec.origin)
                return spec
        return None


_neighbours = _Neighbours()


def local_name(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]


def import_file(path: str) -> ModuleType:
    name = f"_tenterhook_local_{local_name(path)}"
    try:
        code = _FreshLoader(name, path).get_code(name)
    except OSError as error:
        raise PluginError(f"its file {os.path.basename(path)} cannot be read: {error.strerror}") from None
    _neighbours.prefer(os.path.dirname(canonical(path)))
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = path
    exec(code, vars(module))
    if has_hooks(module) and (classes := hook_classes(module)):
        raise PluginError(
            f"it has hook functions, so class {classes[0].__name__} would never run. Split the file."
        )
    return module


def imported_neighbours() -> list[str]:
    """The files beside the latest local plugin that have been imported. They decide what it does too."""
    return [path for _, path in _neighbours.found.values()]
