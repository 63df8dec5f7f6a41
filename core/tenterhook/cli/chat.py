"""`tenterhook`: a chat with the agent."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from tenterhook._hooks import hooks_from
from tenterhook.cli._common import load_trusted_setup, loading_options
from tenterhook.cli._talk import Terminated, agent_options, interruptible, make_agent

if TYPE_CHECKING:
    from tenterhook.agent import Agent
    from tenterhook.cli._screen import Screen

_FAREWELLS = ("q", "exit", "quit")


@click.command()
@agent_options
@loading_options
def chat(**options: Any) -> None:
    """Chat with the agent. This is what `tenterhook` alone does."""
    from tenterhook.cli._hints import unused_command_hooks
    from tenterhook.cli._question import can_ask
    from tenterhook.cli._screen import Screen, claim_stdout

    stdout = claim_stdout()
    setup = load_trusted_setup()
    hooks = hooks_from(setup)
    screen = Screen(hooks, stdout, stream=stdout.isatty())
    with interruptible(screen), make_agent(hooks, screen, **options) as agent:
        if can_ask():
            verb = "resumes" if options["carry_on"] or options["resume"] else "starts"
            screen.line(("tenterhook", "bold"), f" {verb} session {agent.session_id}")
            screen.line(("Ctrl-C stops the work in hand. q, exit or Ctrl-D leaves.", "dim"))
            if hint := unused_command_hooks(setup):
                screen.line((hint, "yellow"))
        can_edit = can_ask() and os.environ.get("TERM") != "dumb"
        _converse(agent, screen, _line_editor() if can_edit else lambda: _read_line(screen))


def _converse(agent: Agent, screen: Screen, read: Callable[[], str]) -> None:
    while True:
        prompt = ""
        try:
            prompt = read().strip()
            if prompt.lower() in _FAREWELLS:
                return
            if prompt:
                screen.busy("starting")
                screen.finish(agent.run(prompt))
                screen.show_tokens()
        except EOFError:
            return
        except KeyboardInterrupt as error:
            # A script that feeds prompts through a pipe is meant to stop, not to skip one.
            if isinstance(error, Terminated) or not sys.stdin.isatty():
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
