"""`tenterhook run`: one task, for scripts and pipes."""

from __future__ import annotations

import sys
from typing import Any

import click

from tenterhook.cli._common import load_hooks, loading_options
from tenterhook.cli._talk import agent_options, interruptible, make_agent


@click.command()
@click.argument("prompt")
@agent_options
@click.option("--json", "as_json", is_flag=True, help="Print events as JSON lines instead of the answer.")
@loading_options
def run(prompt: str, as_json: bool, **options: Any) -> None:
    """Run one task.

    The answer goes to stdout and hook lines to stderr. The exit code is 0 only if the task finished.
    Without a terminal, questions are refused unless you pass --yes.
    """
    from tenterhook.cli._screen import JsonScreen, Screen, claim_stdout

    if not prompt.strip():
        raise click.UsageError("The prompt is empty.")
    stdout = claim_stdout()
    hooks = load_hooks()
    screen = JsonScreen(hooks, stdout) if as_json else Screen(hooks, stdout, stream=stdout.isatty())
    with interruptible(screen):
        with make_agent(hooks, screen, **options) as agent:
            screen.busy("starting")
            result = agent.run(prompt)
        screen.finish(result)
        if sys.stderr.isatty():
            screen.show_tokens()
    sys.exit(0 if result.finished else 1)
