"""Provides `tenterhook allow`."""

import tomllib

import click

from tenterhook import TenterhookError, printable
from tenterhook.cli import add_to_setting

from . import offers
from .entries import Lists

NAME_ONE = "If you mean to allow more, name the entry: tenterhook allow ENTRY"


@click.command()
@click.argument("entry", required=False)
@click.option("--project", is_flag=True, help="Edit the project's config, not your own.")
@click.option("--yes", "-y", is_flag=True, help="Don't ask before writing.")
def allow(entry: str | None, project: bool, yes: bool) -> None:
    """Stop the gate asking about a call.

    This adds to the gate's `allow` setting. With no ENTRY, it offers the narrowest entry for the latest
    question in this project.

    \b
    tenterhook allow
    tenterhook allow 'docker rm dev-*'
    tenterhook allow 'Read(tests/**/*.pem)' --project
    tenterhook allow '{command = "echo *", writes = "~/notes.md"}'
    """
    entries = _for_latest_question() if entry is None else [_parse(entry.strip())]
    try:
        problems = Lists({"allow": entries}).notices
    except ValueError as error:
        problems = [f"{error}."]
    if problems:
        raise TenterhookError(f"Nothing was written. {problems[0]}")
    add_to_setting("permissions", "allow", entries, project=project, yes=yes)


def _for_latest_question() -> list[offers.Entry]:
    if (found := offers.latest(".")) is None:
        raise TenterhookError(
            "The gate has asked nothing in this folder. Run this where the agent works, or name an entry."
        )
    question, offer = found
    click.echo(f"The latest question:\n  {printable(question)}\n")
    if not offer.entries:
        hint = f"\n{NAME_ONE}" if offer.wider_would_work else ""
        raise TenterhookError(f"No entry covers just this: {offer.obstacle}.{hint}")
    return offer.entries


def _parse(text: str) -> offers.Entry:
    """Read an entry, which is a table if it starts with a brace."""
    if not text.startswith("{"):
        return text
    try:
        table: dict[str, str] = tomllib.loads(f"entry = {text}")["entry"]
    except tomllib.TOMLDecodeError:
        raise TenterhookError(f'{text} is not a TOML table, such as {{command = "git push *"}}.') from None
    return table
