"""Gives the commands what they share: the loading options, loading, questions and messages."""

import os
import sys
import termios
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any, TypeVar

import click

from tenterhook import Hooks, Note, printable
from tenterhook._engine.engine import Watcher
from tenterhook._hooks import hooks_from
from tenterhook._loading.setup import Setup
from tenterhook._stores import FileStore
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
    """Return the last file given with --config."""
    return next(reversed(given("config")), None)


def given(option: str) -> list[str]:
    """List the values given for one of the loading options."""
    values: list[str] = click.get_current_context().meta.get(f"tenterhook.{option}", [])
    return values


@contextmanager
def stdout_to_stderr() -> Iterator[None]:
    """Send stdout to stderr, with what a C library or a child process prints."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)


def load_setup(watcher: Watcher | None = None, *, imports: bool = True) -> Setup:
    """Load the config and plugins, and keep any problems. This never raises and never asks."""
    watcher = watcher or Watcher()  # or tracebacks would be logged, and commands report failures themselves
    with stdout_to_stderr():  # plugins may print as they are imported
        return Setup(
            given_config(),
            enable=given("enable"),
            disable=given("disable"),
            watcher=watcher,
            workstation=True,
            imports=imports,
        )


def load_hooks(*, ask: bool = True, keep_state: bool = True) -> Hooks:
    """Load the plugins as the config and `loading_options` arrange them, from inside a click command.

    :param ask: Whether to ask the person about an untrusted project, and stop if nobody agrees. If false,
        the settings that need trust are ignored, with a warning.
    :param keep_state: If false, the session's state stays in memory, unless the config names a store.
    """
    setup = load_trusted_setup() if ask else load_setup()
    hooks = hooks_from(setup)
    if setup.untrusted is not None:
        warn(f"{setup.untrusted} Until then they are ignored.")
    setup.engine.keeps_sessions = keep_state or not isinstance(setup.engine.store, FileStore)
    return hooks


def load_trusted_setup(watcher: Watcher | None = None) -> Setup:
    """Load, and stop at a wrong config. About an untrusted one, ask the person if there is a terminal."""
    setup = load_setup(watcher)
    if setup.untrusted is not None and setup.project_file is not None:
        if not can_ask():
            raise setup.untrusted
        warn(str(setup.untrusted))
        if not confirm("Trust this folder, so that its files can run code and switch guards off?"):
            raise click.exceptions.Exit(1)
        set_trusted(os.path.dirname(setup.project_file), True)
        setup = load_setup(watcher)
    if setup.errors:
        raise setup.errors[0]
    return setup


def can_ask() -> bool:
    """Say whether a person can see a question and answer it. A pipe that says "yes" is not a person."""
    return sys.stdin.isatty() and sys.stderr.isatty()


def confirm(question: str, *, default: bool = False, abort: bool = False) -> bool:
    """Ask on stderr, as `click.confirm` does. What was typed ahead is no answer."""
    termios.tcflush(sys.stdin, termios.TCIFLUSH)
    return click.confirm(printable(question), default=default, abort=abort, err=True)


def warn(text: str) -> None:
    """Print a line on stderr, with its control characters spelt out."""
    click.echo(printable(text), err=True)


def show_note(note: Note) -> None:
    warn(f"[{note.plugin}] {note}")


def say(text: str = "", colour: str | None = None) -> None:
    """Print a line on stdout, with its control characters spelt out."""
    click.secho(printable(text), fg=None if os.environ.get("NO_COLOR") else colour)
