"""How one plugin calls the hooks that another declared."""

from typing import Any

from tenterhook._engine.engine import Engine
from tenterhook._engine.impls import Impl
from tenterhook._errors import PluginError


class DeclaredHooks:
    """`event.hook`: the plain hooks that plugins declared, as one plugin sees them."""

    def __init__(self, engine: Engine, caller: Impl, tool: str | None) -> None:
        self._registry, self._caller, self._tool = engine.registry, caller, tool

    def __getattr__(self, name: str) -> Any:
        spec = self._registry.spec_named(name, for_built_in=self._caller.built_in)
        if spec is None:
            raise AttributeError(f"no plugin declares the hook {name!r}")
        if spec.meaning is not None:
            raise PluginError(f"{name} has a role, so `hooks.dispatch` fires it, and event.hook cannot")
        return self._registry.plain_caller(spec, self._tool)
