"""A plugin that gives the agent a tool, and the person a command: `tenterhook notes`."""

from pathlib import Path

import click

from tenterhook import data_dir, hookimpl, printable


def notes_file() -> Path:
    Path(data_dir()).mkdir(0o700, parents=True, exist_ok=True)
    return Path(data_dir(), "notes.txt")


def leave_note(text: str) -> str:
    """Leave a note for the person to read later."""
    with notes_file().open("a", encoding="utf-8") as file:
        print(text, file=file)
    return "Noted."


@click.command()
def notes() -> None:
    """Show the notes that the agent has left."""
    path = notes_file()
    click.echo(printable(path.read_text("utf-8")) if path.exists() else "There are no notes.\n", nl=False)


@hookimpl
def agent_tools() -> list[object]:
    return [leave_note]


@hookimpl
def cli_commands() -> list[click.Command]:
    return [notes]
