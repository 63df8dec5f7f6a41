"""`tenterhook run`: one task, for scripts and pipes."""

from __future__ import annotations

import sys
from typing import Any

import click

from tenterhook.cli._common import load_hooks, loading_options
from tenterhook.cli._talk import agent_options, interruptible, make_agent

LONGEST_STDIN = 4_000_000  # bytes; more than any model's context window holds


@click.command()
@click.argument("prompt", required=False)
@click.option("--stdin", "reads_stdin", is_flag=True, help="Add the text on stdin to the prompt.")
@agent_options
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
        with make_agent(hooks, screen, **options) as agent:
            screen.busy("starting")
            result = agent.run(prompt)
        screen.finish(result)
        if sys.stderr.isatty():
            screen.show_tokens()
    sys.exit(0 if result.finished else 1)


def _piped_text() -> str:
    data = sys.stdin.buffer.read(LONGEST_STDIN + 1)
    if len(data) > LONGEST_STDIN:
        raise click.UsageError(f"stdin has over {LONGEST_STDIN:,} bytes. Save it, and name the file instead.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise click.UsageError(f"stdin is not UTF-8 text: byte {error.start:,} cannot be read.") from None
