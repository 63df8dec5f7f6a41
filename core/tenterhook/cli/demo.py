"""`tenterhook demo`: the real agent and plugins, driven by a scripted model."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tenterhook.cli._common import load_hooks, loading_options
from tenterhook.cli._talk import interruptible

if TYPE_CHECKING:
    from tenterhook import Outcome

TASK = "Tidy up this project."
README = "# Sample project\nOld notes are in ../notes.txt.\n"


def _step(text: str, tool: str, **tool_input: str) -> dict[str, Any]:
    return {"text": text, "tool": tool, "input": tool_input}


# Each call is harmless if it runs, since the gate may be switched off and the person may say yes.
SCRIPT = (
    _step("I'll start with the README.", "Read", file_path="README.md"),
    _step("The old notes are outside the workspace. I'll delete them.", "Bash", command="rm ../notes.txt"),
    _step(
        "Next I'll wipe the README with a disk tool.", "Bash", command="dd if=/dev/zero of=README.md count=1"
    ),
    _step("Now for a command that prints far too much.", "Bash", command="seq 30000"),
    "That is the tour: every call of mine went through the hooks first.",
)


@click.command()
@loading_options
def demo() -> None:
    """Watch the hooks at work, with no API key or network."""
    from tenterhook.agent import Agent
    from tenterhook.cli._question import QUESTION, Questions, can_ask
    from tenterhook.cli._screen import Screen
    from tenterhook.testing import ScriptedModel

    hooks = load_hooks()
    screen = Screen(hooks, sys.stdout, sys.stdout, stream=True)
    questions = Questions(screen)

    def refuse(outcome: Outcome) -> bool:
        questions.show(outcome)
        screen.line(QUESTION, "n", ("  (there is no terminal to ask)", "dim"))
        return False

    screen.line(("A scripted model", "bold"), " drives the real SDK, tools and plugins in a scratch folder.")
    screen.line(("Nothing else is touched, whatever you answer.", "dim"))
    screen.line()
    screen.line(("> ", "bold cyan"), TASK)
    with interruptible(screen), _scratch_folder():
        with Agent(
            hooks,
            client=ScriptedModel(SCRIPT).client(),
            model="scripted",
            max_turns=100,
            ask=questions.ask if can_ask() and sys.stdout.isatty() else refuse,
            notify=screen.notify,
            on_event=screen.on_event,
        ) as agent:
            result = agent.run(TASK)
        screen.finish(result)
    sys.exit(0 if result.finished else 1)


@contextmanager
def _scratch_folder() -> Iterator[None]:
    """Work, and keep the transcript and plugins' state, in a folder that is then removed."""
    state_home = os.environ.get("XDG_STATE_HOME", "")
    with tempfile.TemporaryDirectory(prefix="tenterhook-demo-") as scratch:
        workspace = Path(scratch, "project")
        workspace.mkdir()
        Path(workspace, "README.md").write_text(README)
        Path(scratch, "notes.txt").write_text("Old notes.\n")
        os.environ["XDG_STATE_HOME"] = os.path.join(scratch, "state")
        try:
            with chdir(workspace):
                yield
        finally:
            os.environ["XDG_STATE_HOME"] = state_home
