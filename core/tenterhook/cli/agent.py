"""Runs tenterhook's own agent in a terminal: `chat`, and `run` for one task.

The agent and the screen are imported late, since they bring in jsonschema and rich.
"""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from tenterhook import Hooks
from tenterhook._hooks import hooks_from
from tenterhook.cli._common import Command, can_ask, load_hooks, load_trusted_setup, loading_options
from tenterhook.cli.plugins import unused_command_hooks

if TYPE_CHECKING:
    from tenterhook.agent import Agent
    from tenterhook.cli._screen import Screen

MAX_STDIN_BYTES = 4_000_000  # more than any model's context window holds
_INTERRUPTED = 128 + signal.SIGINT
_QUIT_WORDS = ("q", "exit", "quit")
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


def _agent_options(command: Command) -> Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


@click.command()
@_agent_options
@loading_options
def chat(**options: Any) -> None:
    """Chat with the agent. This is what `tenterhook` alone does."""
    from tenterhook.cli._screen import Screen, claim_stdout

    stdout = claim_stdout()
    setup = load_trusted_setup()
    hooks = hooks_from(setup)
    screen = Screen(hooks, stdout, stream=stdout.isatty())
    with interruptible(screen), _make_agent(hooks, screen, **options) as agent:
        if can_ask():
            verb = "resumes" if options["carry_on"] or options["resume"] else "starts"
            screen.line(("tenterhook", "bold"), f" {verb} session {agent.session_id}")
            screen.line(("Ctrl-C stops the work in hand. q, exit or Ctrl-D leaves.", "dim"))
            if hint := unused_command_hooks(setup):
                screen.line((hint, "yellow"))
        can_edit = can_ask() and os.environ.get("TERM") != "dumb"
        _converse(agent, screen, _line_editor() if can_edit else lambda: _read_line(screen))


def _converse(agent: Agent, screen: Screen, read: Callable[[], str]) -> None:
    """Read prompts and run them until the person leaves."""
    while True:
        prompt = ""
        try:
            prompt = read().strip()
            if prompt.lower() in _QUIT_WORDS:
                return
            if prompt:
                screen.busy("starting")
                screen.finish(agent.run(prompt))
                screen.show_tokens()
        except EOFError:
            return
        except KeyboardInterrupt as error:
            # A script that feeds prompts through a pipe is meant to stop, not to skip one.
            if isinstance(error, _Terminated) or not sys.stdin.isatty():
                raise
            if prompt:
                screen.stopped("Interrupted. The conversation is intact.")


def _read_line(screen: Screen) -> str:
    if sys.stdin.isatty():
        screen.prompt("> ")
    if line := sys.stdin.buffer.readline():
        return line.decode("utf-8-sig", "replace")
    raise EOFError


def _line_editor() -> Callable[[], str]:
    """Return a function that reads a prompt, with editing keys and history."""
    from prompt_toolkit import PromptSession
    from prompt_toolkit.history import InMemoryHistory
    from prompt_toolkit.output.vt100 import Vt100_Output

    from tenterhook.agent._transcript import recent_prompts
    from tenterhook.cli._screen import is_plain

    output = Vt100_Output.from_pty(sys.stderr, term=os.environ.get("TERM"))
    output.enable_cpr = False  # no menu needs room, so the terminal need not be asked where its cursor is
    session: PromptSession[str] = PromptSession(
        [("" if is_plain() else "bold ansicyan", "\n> ")],
        history=InMemoryHistory(recent_prompts()),
        output=output,
    )
    return session.prompt


@click.command()
@click.argument("prompt", required=False)
@click.option("--stdin", "reads_stdin", is_flag=True, help="Add the text on stdin to the prompt.")
@_agent_options
@click.option("--json", "as_json", is_flag=True, help="Print events as JSON lines instead of the answer.")
@loading_options
def run(prompt: str | None, reads_stdin: bool, as_json: bool, **options: Any) -> None:
    """Run one task.

    The answer goes to stdout and hook lines to stderr. The exit code is 0 only if the task finished.
    Without a terminal, questions are refused unless you pass --yes.

    \b
    git diff | tenterhook run --stdin "review this"
    """
    from tenterhook.cli._screen import JsonScreen, Screen, claim_stdout

    if prompt is None and not reads_stdin:
        raise click.UsageError("Give a PROMPT, or --stdin.")
    prompt = "\n\n".join(filter(None, [prompt, _piped_text() if reads_stdin else None]))
    if not prompt.strip():
        raise click.UsageError("The prompt is empty.")
    stdout = claim_stdout()
    hooks = load_hooks()
    screen = JsonScreen(hooks, stdout) if as_json else Screen(hooks, stdout, stream=stdout.isatty())
    with interruptible(screen):
        with _make_agent(hooks, screen, **options) as agent:
            screen.busy("starting")
            result = agent.run(prompt)
        screen.finish(result)
        if sys.stderr.isatty():
            screen.show_tokens()
    sys.exit(0 if result.finished else 1)


def _piped_text() -> str:
    data = sys.stdin.buffer.read(MAX_STDIN_BYTES + 1)
    if len(data) > MAX_STDIN_BYTES:
        raise click.UsageError(
            f"stdin has over {MAX_STDIN_BYTES:,} bytes. Save it, and name the file instead."
        )
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise click.UsageError(f"stdin is not UTF-8 text: byte {error.start:,} cannot be read.") from None


# What both commands share.


@contextmanager
def _make_agent(
    hooks: Hooks,
    screen: Screen,
    *,
    model: str | None,
    yes: bool,
    permission_mode: str,
    carry_on: bool,
    resume: str | None,
) -> Iterator[Agent]:
    """Yield an agent that is wired to the screen, and close its hooks afterwards."""
    from tenterhook.agent import Agent
    from tenterhook.agent._loop import Ask, approve_all
    from tenterhook.agent._transcript import latest_session
    from tenterhook.cli._screen import Questions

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


class _Terminated(KeyboardInterrupt):
    """SIGTERM or SIGHUP. It unwinds as Ctrl-C does, so that commands are ended and calls answered."""

    def __init__(self, number: int) -> None:
        super().__init__(f"Ended by {signal.Signals(number).name}.")
        self.exit_code = 128 + number


@contextmanager
def interruptible(screen: Screen) -> Iterator[None]:
    """Leave tidily on a signal, with the exit code that a shell expects."""

    def terminate(number: int, frame: object) -> None:
        raise _Terminated(number)

    watched = [each for each in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(each) == signal.SIG_DFL]
    for number in watched:
        signal.signal(number, terminate)
    try:
        yield
    except KeyboardInterrupt as error:
        screen.stopped(str(error) or "Interrupted.")
        sys.exit(error.exit_code if isinstance(error, _Terminated) else _INTERRUPTED)
    finally:
        screen.idle()
        for number in watched:
            signal.signal(number, signal.SIG_DFL)
