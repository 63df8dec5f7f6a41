"""How the process around an engine learns what its plugins are doing."""


class Watcher:
    """Does nothing. A hook process overrides what it needs."""

    def starting(self, activity: str) -> None:
        """A plugin's code is about to run, and may take the process down."""

    def failed(self, message: str, error: BaseException) -> None:
        """A plugin raised `error`, and the person is told `message`."""

    def extend_deadline(self, seconds: float) -> None:
        """A hook called `event.extend_deadline`."""
