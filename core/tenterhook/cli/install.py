"""`tenterhook install`"""

import difflib

import click

from tenterhook._process import complaints
from tenterhook._process.settings import CLIENTS, Settings
from tenterhook.cli._common import say
from tenterhook.cli.hook import deadline_option

host_argument = click.argument("host", type=click.Choice(list(CLIENTS)))
project_option = click.option("--project", is_flag=True, help="Edit this folder's settings, not your own.")
dry_run_option = click.option("--dry-run", is_flag=True, help="Show the change without making it.")

_NEXT_STEP = {
    "claude-code": "Restart any running Claude Code session.",
    "codex": "Codex silently skips hooks until you trust them: start it, run /hooks and trust them there.",
    "gemini": "Restart any running Gemini CLI session.",
}


@click.command()
@host_argument
@project_option
@dry_run_option
@deadline_option
def install(host: str, project: bool, dry_run: bool, deadline: int | None) -> None:
    """Make a coding client run your plugins.

    Adds `tenterhook hook` to the client's settings and keeps everything else in them.
    """
    client = CLIENTS[host]
    settings = Settings(client.path(project))
    settings.install(client.handlers(deadline))
    if not settings.changed:
        say(f"Already installed in {settings.path}")
    elif dry_run:
        show_diff(settings)
    else:
        settings.save()
        say(f"Installed in {settings.path}", "green")
    if dry_run:
        return
    complaints.forget(host)
    say(_NEXT_STEP[host])
    if project:
        say("The file names a path on this machine, so don't commit it: elsewhere it would block every call.")
    if project and host != "claude-code":
        say(f"{client.title} reads it only in a folder that you have told it to trust.")
    say("\nCheck that it works:       tenterhook doctor")
    say("Keep a log of every call:  tenterhook plugins enable audit")


def show_diff(settings: Settings) -> None:
    old, new = settings.original.splitlines(), settings.text.splitlines()
    for line in difflib.unified_diff(old, new, settings.path, settings.path, lineterm=""):
        say(line, {"+": "green", "-": "red"}.get(line[0]))
