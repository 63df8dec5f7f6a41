"""A `Hooks` attached to a framework, with the options that every adapter takes."""

import logging
import os
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any, Literal, TypedDict

from tenterhook._errors import TenterhookError
from tenterhook._hooks import Hooks
from tenterhook._model.outcome import Note, Outcome
from tenterhook._model.text import printable
from tenterhook.hosts.frameworks._names import Names, ToolMap, read_map

logger = logging.getLogger("tenterhook")


class Options(TypedDict, total=False):
    tools: ToolMap | None
    """The app's tool and argument names, mapped to the ones that plugins know."""
    ask: Callable[[Outcome], bool | Awaitable[bool]] | None
    """Approves a call by returning True."""
    notify: Callable[[Note], object] | None
    """Gets each notice and error. By default, the "tenterhook" logger does."""
    cwd: str | os.PathLike[str] | None
    """Where the tools work. By default, where the host does."""
    permission_mode: Literal["default", "strict"] | None
    """With "strict", a call that no plugin allowed becomes a question."""
    metadata: Mapping[str, Any] | Callable[[Any], Mapping[str, Any] | None] | None
    """`event.metadata`, or a function that makes it from the framework's context."""


class Guard:
    """Checks the options once. `host` becomes `event.host`."""

    def __init__(self, hooks: Hooks, host: str, options: Options) -> None:
        if not isinstance(hooks, Hooks):
            raise TypeError(f"An adapter takes Hooks.load() or Hooks([...]), not a {type(hooks).__name__}.")
        if unknown := sorted(options.keys() - Options.__optional_keys__):
            raise TypeError(
                f"There is no option {unknown[0]!r}. Choose from: {', '.join(Options.__annotations__)}."
            )
        self.hooks, self.ask = hooks, options.get("ask")
        self.notify = options.get("notify") or _log
        self._fields: dict[str, Any] = {"host": host}
        if mode := options.get("permission_mode"):
            if mode not in ("default", "strict"):
                raise TenterhookError(f"permission_mode is 'default' or 'strict', not {mode!r}.")
            self._fields["permission_mode"] = mode
        if cwd := options.get("cwd"):
            if not os.path.isdir(cwd):
                raise TenterhookError(f"{cwd} is not a folder.")
            self._fields["cwd"] = os.path.abspath(cwd)
        self._metadata = options.get("metadata")
        if not callable(self._metadata):
            _checked(self._metadata)
        self._names = read_map(options.get("tools") or {})
        self._unchecked = set(self._names)

    def fields(self, context: object = None, metadata: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """The event fields that the options decide, given the framework's context or ready `metadata`."""
        if metadata is None:
            metadata = self._metadata(context) if callable(self._metadata) else self._metadata
        return {**self._fields, "metadata": _checked(metadata)}

    def names(self, tool: str) -> Names:
        """What plugins call this tool of the app's, and its arguments."""
        return self._names.get(tool) or Names(tool, {})

    def check_names(self, tools: Iterable[str]) -> None:
        """Warn, once: a misspelt key leaves its tool unguarded, but tools can also come and go."""
        if not self._unchecked:
            return
        known, unchecked, self._unchecked = list(tools), self._unchecked, set()
        for name in sorted(unchecked.difference(known)):
            self.warn(f"tools= maps {name!r}, but the tools are: {', '.join(known) or 'none'}.")

    def warn(self, text: str) -> None:
        """Tell the person what the adapter could not do."""
        self.notify(Note(text, "error", "tenterhook"))


def _checked(metadata: object) -> dict[str, Any]:
    if metadata is None:
        return {}
    if not isinstance(metadata, Mapping) or not all(isinstance(key, str) for key in metadata):
        raise TenterhookError(
            "metadata= is a dict with strings for keys, or a plain function that returns one, "
            f"not this {type(metadata).__name__}."
        )
    return dict(metadata)


def _log(note: Note) -> None:
    level = logging.WARNING if note.kind == "error" else logging.INFO
    if logger.isEnabledFor(level):
        logger.log(level, "%s: %s", note.plugin, printable(note))
