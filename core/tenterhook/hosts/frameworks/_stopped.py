"""How a run ends when a plugin will not let it go on."""

from tenterhook._errors import TenterhookError
from tenterhook._model.outcome import Outcome


class StoppedError(TenterhookError):
    """A plugin rejected the prompt or ended the turn, so the run is unfinished."""

    def __init__(self, message: str, plugin: str = "", reason: str = "") -> None:
        super().__init__(message)
        self.plugin, self.reason = plugin, reason


def rejected(outcome: Outcome) -> StoppedError:
    plugin, reason = outcome.plugin or "", outcome.reason or ""
    return StoppedError(f"The prompt was rejected by {plugin}: {reason}", plugin, reason)


def halted(outcome: Outcome) -> StoppedError:
    plugin, reason = outcome.plugin or "", outcome.reason or ""
    return StoppedError(f"{plugin} ended the turn: {reason}", plugin, reason)
