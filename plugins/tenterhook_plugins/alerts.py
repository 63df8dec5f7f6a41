"""Tells the person when the agent waits for them, or has really finished."""

import os
import sys

from tenterhook import Event, Notification, PermissionRequest, Stop, hookimpl, printable
from tenterhook_plugins._command_line import CommandLine

_TIMEOUT = 5  # seconds; the agent waits meanwhile
_MAX_MESSAGE = 300
_MACOS = (
    "osascript -e 'on run argv' -e 'display notification (item 1 of argv) with title \"tenterhook\"' "
    "-e 'end run' {message}"
)
_DESKTOP = _MACOS if sys.platform == "darwin" else "notify-send tenterhook {message}"
_NEEDS_NOBODY = ("auth_success", "elicitation_complete", "elicitation_response")


class Alerts:
    """Runs a command for each alert.

    Args:
        run: The command, in which `{message}` becomes one argument. By default, the desktop's notifier.
    """

    def __init__(self, run: str = _DESKTOP) -> None:
        self._command = CommandLine(run, "{message}")

    @hookimpl
    def notification(self, event: Notification) -> None:
        with event.state() as state:
            is_repeat = state.pop("asked", False) and event.notification_type == "permission_prompt"
        if not is_repeat and event.notification_type not in _NEEDS_NOBODY:
            self._alert(event, event.message or "The agent is waiting for you.")

    @hookimpl
    def observe(self, event: Event) -> None:
        """Alert on a question or a stop. Only an observer knows whether some plugin has dealt with it."""
        outcome = event.outcome
        if isinstance(event, PermissionRequest) and outcome.decision in ("pass", "ask"):
            with event.state() as state:
                state["asked"] = True  # some clients follow their question with a notification
            self._alert(event, f"The agent needs your permission to use {event.tool_name}.")
        elif isinstance(event, Stop) and outcome.halt:
            self._alert(event, f"The agent has stopped, but {outcome.plugin} is not satisfied.")
        elif isinstance(event, Stop) and not outcome.blocked:
            self._alert(event, "The agent has finished.")

    def _alert(self, event: Event, text: str) -> None:
        # With a word of ours first, the message cannot pass for an option.
        message = printable(f"In {os.path.basename(event.project_dir)}: {text}")[:_MAX_MESSAGE]
        if event.dry_run:
            event.notify(f"would alert: {message}")
        elif failure := self._command.run([message], event.project_dir, _TIMEOUT):
            event.notify(f"{failure}\nSet `run` under [plugins.alerts] to a command that works here.")
