"""What the adapters share: their options, and the events of one conversation."""

import logging
import os
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, TypedDict, TypeVar

from tenterhook import Event, Hooks, Note, Outcome, SessionStart, TenterhookError, UserPromptSubmit, printable
from tenterhook.adapters._names import Names, ToolMap, read_map

T = TypeVar("T")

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


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise ImportError(
            f"This adapter needs its framework ({error}): pip install 'tenterhook[{extra}]'", name=error.name
        ) from error


class Guard:
    """A `Hooks` attached to a host."""

    def __init__(self, hooks: Hooks, host: str, options: Options) -> None:
        if not isinstance(hooks, Hooks):
            raise TypeError(f"An adapter takes Hooks.load() or Hooks([...]), not a {type(hooks).__name__}.")
        for name in options.keys() - Options.__optional_keys__:
            raise TypeError(
                f"There is no option {name!r}. Choose from: {', '.join(Options.__annotations__)}."
            )
        self.hooks, self.ask = hooks, options.get("ask")
        self.notify = options.get("notify") or _log
        self.fields: dict[str, Any] = {"host": host}
        if mode := options.get("permission_mode"):
            if mode not in ("default", "strict"):
                raise TenterhookError(f"permission_mode is 'default' or 'strict', not {mode!r}.")
            self.fields["permission_mode"] = mode
        if cwd := options.get("cwd"):
            if not os.path.isdir(cwd):
                raise TenterhookError(f"{cwd} is not a folder.")
            self.fields["cwd"] = os.path.abspath(cwd)
        self._names = read_map(options.get("tools") or {})
        self._unchecked = set(self._names)

    def names(self, tool: str) -> Names:
        return self._names.get(tool) or Names(tool, {})

    def check_names(self, tools: Iterable[str]) -> None:
        """Warn, once: a misspelt key leaves its tool unguarded, but tools can also come and go."""
        if not self._unchecked:
            return
        known, unchecked, self._unchecked = list(tools), self._unchecked, set()
        for name in sorted(unchecked.difference(known)):
            text = f"tools= maps {name!r}, but the tools are: {', '.join(known) or 'none'}."
            self.notify(Note(text, "error", "tenterhook"))


class Session:
    """One conversation's events.

    Each flow is written once, as a coroutine. If the session is `blocking`, it uses the kernel's sync
    calls and so never suspends, and `run_now` gives its result.
    """

    def __init__(self, guard: Guard, *, blocking: bool = False, **fields: Any) -> None:
        self.guard, self.blocking = guard, blocking
        self.fields = {**fields, **guard.fields}

    async def dispatch(self, event: Event, **options: Any) -> Outcome:
        if self.blocking:
            return self.guard.hooks.dispatch(event, notify=self.guard.notify, **options)
        return await self.guard.hooks.adispatch(event, notify=self.guard.notify, **options)

    async def fire(self, kind: type[Event], **fields: Any) -> Outcome:
        return await self.dispatch(kind(**self.fields, **fields))

    async def begin(self, prompt: str | None, *, is_new: bool) -> tuple[str | None, list[str]]:
        """Why the prompt is rejected, if it is, and the context for the model."""
        context: list[str] = []
        if is_new:
            context += map(str, (await self.fire(SessionStart)).context)
        if prompt is not None:
            outcome = await self.fire(UserPromptSubmit, prompt=prompt)
            if outcome.blocked:
                return f"The prompt was rejected by {outcome.plugin}: {outcome.reason}", context
            context += map(str, outcome.context)
        return None, context


def run_now(flow: Coroutine[Any, Any, T]) -> T:
    """The result of a blocking session's flow, on this thread and with no event loop."""
    try:
        flow.send(None)
    except StopIteration as done:
        result: T = done.value
        return result
    raise AssertionError("a blocking flow awaited something")


def _log(note: Note) -> None:
    level = logging.WARNING if note.kind == "error" else logging.INFO
    if logger.isEnabledFor(level):
        logger.log(level, "%s: %s", note.plugin, printable(note))
