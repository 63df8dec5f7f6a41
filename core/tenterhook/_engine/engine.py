"""Holds everything that outlasts one event: the plugins, their state and the limits."""

import hashlib
import logging
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from typing import Any, Protocol

from tenterhook._engine.blocking import resolve
from tenterhook._engine.registry import CORE_SPECS, Impl, Registry
from tenterhook._errors import PluginError, authors_traceback, printable
from tenterhook._outcome import Note, Outcome
from tenterhook._stores import FileStore, MemoryStore, Store

KERNEL = "tenterhook"  # the plugin named when no plugin decided
MAX_CONTINUATIONS = 8

Notify = Callable[[Note], object]


def log_note(note: Note) -> None:
    """Log a notice or an error, where an app gives no `notify` of its own."""
    logger, level = logging.getLogger("tenterhook"), logging.WARNING if note.kind == "error" else logging.INFO
    if logger.isEnabledFor(level):
        logger.log(level, "%s: %s", note.plugin, printable(note))


class Watcher:
    """Tells the process around an engine what its plugins are doing. A worker overrides what it needs."""

    def starting(self, activity: str) -> None:
        """Note that a plugin's code is about to run, and may take the process down."""

    def failed(self, error: BaseException) -> None:
        """Note that a plugin raised `error`. Its message may hold a secret, so don't keep that."""

    def extend_deadline(self, seconds: float) -> None:
        """Wait longer, since a hook called `event.extend_deadline`."""


class LockedState:
    """Gives a plugin its state. Under `async with`, it waits for the lock and saves on a thread."""

    def __init__(self, open_state: Callable[[], AbstractContextManager[dict[str, Any]]]) -> None:
        self._open = open_state
        self._block: AbstractContextManager[dict[str, Any]] | None = None

    def __enter__(self) -> dict[str, Any]:
        block = self._open()
        data = block.__enter__()
        self._block = block
        return data

    def __exit__(self, *failure: Any) -> None:
        block, self._block = self._block, None
        if block is not None:
            block.__exit__(*failure)

    async def __aenter__(self) -> dict[str, Any]:
        from tenterhook._engine.threads import detach, in_thread  # asyncio is slow to import

        attempted = threading.Event()

        def enter() -> dict[str, Any]:
            try:
                return self.__enter__()
            finally:
                attempted.set()

        def give_back() -> None:
            attempted.wait()
            self.__exit__(None, None, None)

        try:
            return await in_thread(enter)
        except Exception:
            raise
        except BaseException:  # cancelled, though the thread may get the lock yet
            detach(give_back)
            raise

    async def __aexit__(self, *failure: Any) -> None:
        from tenterhook._engine.threads import in_thread

        await in_thread(lambda: self.__exit__(*failure))


class _Running(Protocol):
    impl: Impl | None


class Engine:
    """What a `Hooks` holds, and what each of its dispatches works with."""

    def __init__(self) -> None:
        self.registry = Registry()
        self.names = {KERNEL}
        """The plugins' names, each of which owns some state."""
        self.store: Store = FileStore()
        self.keeps_sessions = True
        """False where each session ends with this process, so that its state need not be stored."""
        self.max_continuations = MAX_CONTINUATIONS
        self.agent_settings: Mapping[str, Any] = {}
        self.config_paths: tuple[str, ...] = ()
        self.fingerprints: dict[str, str] = {}
        """For each plugin from config, what is equal in another process only if it is set up alike."""
        self.on_by_default: frozenset[str] = frozenset()
        """The workstation plugins that no config or flag has asked for by name."""
        self.load_notices = self.registry.notices
        self.watcher: Watcher | None = None
        self.for_observers: Callable[[Outcome], Outcome] = lambda outcome: outcome
        """Completes the outcome that observers see, where another process has judged the event too."""
        self.latest: _Running | None = None
        self._memory = MemoryStore()

    @property
    def running(self) -> str | None:
        """The hookimpl that a person is waiting for."""
        impl = self.latest.impl if self.latest else None
        return impl.entry if impl else None

    def state(self, session_id: str, owner: str, *, dry_run: bool) -> LockedState:
        """Return an owner's state, which is in memory for a dry run or a session without a name."""
        store = self.store if session_id and self.keeps_sessions and not dry_run else self._memory
        return LockedState(lambda: store.open(session_id, owner))

    def shared_state(self, key: str, owner: str, *, dry_run: bool) -> LockedState:
        """Return the state that an owner keeps under a key, for all sessions."""
        name = f"key-{hashlib.sha256(key.encode(errors='surrogatepass')).hexdigest()}"
        store = self._memory if dry_run else self.store
        return LockedState(lambda: store.open(name, owner))

    def collect(self, hook: str, notify: Notify) -> list[Any]:
        """Call one of our hooks that has no event, and list what its hookimpls offer."""
        found: list[Any] = []
        for impl in self.registry.impls:
            if impl.spec is CORE_SPECS[hook]:
                try:
                    offer = resolve(impl.function(), impl.timeout)
                    if offer is not None:
                        found += list(offer) if isinstance(offer, Iterable) else [offer]
                except (Exception, SystemExit) as error:
                    if not (self.report(error, impl.entry) and notify is log_note):
                        notify(Note(impl.failure(error), "error", impl.plugin))
        return found

    def report(self, error: BaseException, culprit: str, *, may_quote: bool = True) -> bool:
        """Give a plugin's exception to the watcher, or else log its traceback. Say whether it was logged.

        :param may_quote: False if its message may hold text that the plugin was to mask.
        """
        if self.watcher is not None:
            self.watcher.failed(error)
        elif authors_traceback(error):
            if not may_quote:
                text = f"{type(error).__name__}, whose message is left out since it may quote a secret"
                error = PluginError(text).with_traceback(error.__traceback__)
            logging.getLogger("tenterhook").error("%s failed", culprit, exc_info=error)
            return True
        return False
