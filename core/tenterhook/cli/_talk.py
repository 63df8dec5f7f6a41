"""What `chat` and `run` share: their options, and an agent wired to the terminal."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from tenterhook import Hooks
    from tenterhook.agent import Agent
    from tenterhook.cli._screen import Screen

Command = TypeVar("Command", bound=Callable[..., Any])

INTERRUPTED = 128 + signal.SIGINT

_OPTIONS = (
    click.option("--model", metavar="NAME", help="By default ANTHROPIC_MODEL, or else the config's."),
    click.option("--yes", "-y", is_flag=True, help="Approve every question. A block still blocks."),
    click.option(
        "--permission-mode",
        type=click.Choice(["default", "strict"]),
        default="default",
        help="With strict, ask about every call that no plugin allowed.",
    ),
    click.option("--continue", "carry_on", is_flag=True, help="Carry on this folder's latest session."),
    click.option("--resume", metavar="ID", help="Carry on the session with this id."),
)


class Terminated(KeyboardInterrupt):
    """SIGTERM or SIGHUP. It unwinds as Ctrl-C does, so that commands are ended and calls answered."""

    def __init__(self, number: int) -> None:
        super().__init__(f"Ended by {signal.Signals(number).name}.")
        self.exit_code = 128 + number


def agent_options(command: Command) -> Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


@contextmanager
def make_agent(
    hooks: Hooks,
    screen: Screen,
    *,
    model: str | None,
    yes: bool,
    permission_mode: str,
    carry_on: bool,
    resume: str | None,
) -> Iterator[Agent]:
    """An agent for the length of a command. Its hooks are closed after it."""
    from tenterhook.agent import Agent
    from tenterhook.agent._loop import Ask, approve_all
    from tenterhook.agent._transcript import latest_session
    from tenterhook.cli._question import Questions, can_ask

    if carry_on and resume is not None:
        raise click.UsageError("Use --continue or --resume, not both.")
    if resume == "":
        raise click.UsageError("--resume needs a session's id.")
    ask: Ask | None = Questions(screen).ask if can_ask() else None
    try:
        with Agent(
            hooks,
            model=model,
            permission_mode=permission_mode,
            resume=latest_session(os.getcwd()) if carry_on else resume,
            ask=approve_all if yes else ask,
            notify=screen.notify,
            on_event=screen.on_event,
        ) as agent:
            yield agent
    finally:
        hooks.close(notify=screen.notify)


@contextmanager
def interruptible(screen: Screen) -> Iterator[None]:
    """Leave tidily on a signal, with the exit code that a shell expects."""

    def terminate(number: int, frame: object) -> None:
        raise Terminated(number)

    watched = [each for each in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(each) == signal.SIG_DFL]
    for number in watched:
        signal.signal(number, terminate)
    try:
        yield
    except KeyboardInterrupt as error:
        screen.stopped(str(error) or "Interrupted.")
        sys.exit(error.exit_code if isinstance(error, Terminated) else INTERRUPTED)
    finally:
        screen.idle()
        for number in watched:
            signal.signal(number, signal.SIG_DFL)
