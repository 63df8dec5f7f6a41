"""What the subcommands share: the options that choose plugins, loading, and messages."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any, TypeVar

import click

from tenterhook import Hooks, Note
from tenterhook._errors import printable as printable
from tenterhook._hooks import hooks_from
from tenterhook._loading.setup import Setup
from tenterhook._trust import set_trusted

Command = TypeVar("Command", bound=Callable[..., Any])


def loading_options(command: Command) -> Command:
    """Add --config, --enable and --disable. `load_hooks` reads them, so the command gets no arguments."""

    def remember(ctx: click.Context, option: click.Parameter, values: tuple[str, ...]) -> None:
        ctx.meta.setdefault(f"tenterhook.{option.name}", []).extend(values)

    for flag, metavar, text in (
        ("--disable", "NAME", "Switch a plugin, or PLUGIN:HOOK, off for this run."),
        ("--enable", "NAME", "Switch a plugin on for this run."),
        ("--config", "FILE", "Use this file in place of the project's config."),
    ):
        option = click.option(
            flag,
            metavar=metavar,
            help=text,
            multiple=True,
            expose_value=False,
            is_eager=True,
            callback=remember,
        )
        command = option(command)
    return command


def given_config() -> str | None:
    return next(reversed(_given("config")), None)


def _given(option: str) -> list[str]:
    values: list[str] = click.get_current_context().meta.get(f"tenterhook.{option}", [])
    return values


@contextmanager
def stdout_to_stderr() -> Iterator[None]:
    """Also what a C library or a child process prints."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)


def load_setup(project_dir: str | None = None) -> Setup:
    """What loading decides, problems included. Never raises and never asks."""
    with stdout_to_stderr():  # plugins may print as they are imported
        return Setup(given_config(), project_dir, _given("enable"), _given("disable"))


def load_hooks(project_dir: str | None = None) -> Hooks:
    return hooks_from(load_trusted_setup(project_dir))


def load_trusted_setup(project_dir: str | None = None) -> Setup:
    """Stop at a wrong config. About an untrusted one, ask the person if there is a terminal."""
    setup = load_setup(project_dir)
    if setup.untrusted is not None and setup.project_file is not None:
        if not (sys.stdin.isatty() and sys.stderr.isatty()):
            raise setup.untrusted
        import termios

        warn(str(setup.untrusted))
        termios.tcflush(sys.stdin, termios.TCIFLUSH)  # what was typed ahead is no answer
        if not click.confirm(
            "Trust this folder, so that its files can run code and switch guards off?", err=True
        ):
            raise click.exceptions.Exit(1)
        set_trusted(os.path.dirname(setup.project_file), True)
        setup = load_setup(project_dir)
    if setup.errors:
        raise setup.errors[0]
    return setup


def warn(text: str) -> None:
    click.echo(printable(text), err=True)


def show_note(note: Note) -> None:
    warn(f"[{note.plugin}] {note}")


def say(text: str = "", colour: str | None = None) -> None:
    click.secho(printable(text), fg=None if os.environ.get("NO_COLOR") else colour)
