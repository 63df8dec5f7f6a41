"""Appends each shell command to `~/bash-commands.log`, whether or not it is then allowed to run."""

from pathlib import Path

from tenterhook import Event, PreToolUse, hookimpl, printable


@hookimpl(tool="Bash")
def observe(event: Event) -> None:
    if isinstance(event, PreToolUse) and not event.dry_run:
        with Path("~/bash-commands.log").expanduser().open("a", encoding="utf-8") as log:
            print(printable(event.tool_input["command"]), file=log)
