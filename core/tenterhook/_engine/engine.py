"""Everything that outlasts one event."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Protocol

from tenterhook._engine.blocking import resolve
from tenterhook._engine.impls import Impl
from tenterhook._engine.registry import CORE_SPECS, Registry
from tenterhook._engine.state import LockedState
from tenterhook._engine.watcher import Watcher
from tenterhook._model.outcome import Note
from tenterhook._storage.stores import FileStore, MemoryStore, Store

KERNEL = "tenterhook"  # the plugin named when no plugin decided
MAX_CONTINUATIONS = 8
Notify = Callable[[Note], object]


class _Running(Protocol):
    impl: Impl | None


class Engine:
    def __init__(self) -> None:
        self.registry = Registry()
        self.names = {KERNEL}
        """The plugins' names, each of which owns some state."""
        self.store: Store = FileStore()
        self.max_continuations = MAX_CONTINUATIONS
        self.agent_settings: Mapping[str, Any] = {}
        self.config_paths: tuple[str, ...] = ()
        self.fingerprints: dict[str, str] = {}
        """For each plugin from config, what is equal in another process only if it is set up alike."""
        self.load_notices = self.registry.notices
        self.watcher: Watcher | None = None
        self.latest: _Running | None = None
        self._memory = MemoryStore()

    @property
    def running(self) -> str | None:
        """The hookimpl that a person is waiting for."""
        impl = self.latest.impl if self.latest else None
        return impl.entry if impl else None

    def state(self, session_id: str, owner: str, *, dry_run: bool) -> LockedState:
        store = self._memory if dry_run or not session_id else self.store
        return LockedState(lambda: store.open(session_id, owner))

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
                    self.report(error)
                    notify(Note(impl.failure(error), "error", impl.plugin))
        return found

    def report(self, error: BaseException, *, with_message: bool = True) -> None:
        if self.watcher is not None:
            self.watcher.failed(error, with_message=with_message)
