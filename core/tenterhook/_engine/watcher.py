"""How the process around an engine learns what its plugins are doing."""


class Watcher:
    """Does nothing. A hook process overrides what it needs."""

    def starting(self, activity: str) -> None:
        """A plugin's code is about to run, and may take the process down."""

    def failed(self, error: BaseException, *, with_message: bool = True) -> None:
        """A plugin raised `error`. Without `with_message`, what it says must be kept from everybody."""

    def extend_deadline(self, seconds: float) -> None:
        """A hook called `event.extend_deadline`."""
