"""`event.state()`, for `with` and for `async with`."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any


class LockedState:
    """Under `async with`, waiting for the lock and saving happen on a thread."""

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
        import threading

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
