"""Runs `tenterhook demo`, in which a scripted model drives the real agent and plugins."""

import os
import secrets
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir, closing, contextmanager
from pathlib import Path
from typing import Any

import click

from tenterhook import Outcome
from tenterhook._loading import discovery
from tenterhook.cli._common import can_ask, load_hooks, loading_options
from tenterhook.cli.agent import interruptible

TASK = "Tidy up this project."
README = "# Sample project\nOld notes are in ../notes.txt.\n"
DRAFT = "drafts/chapter-1.md"


def _step(text: str, tool: str, **tool_input: str) -> dict[str, Any]:
    return {"text": text, "tool": tool, "input": tool_input}


# Each call is harmless if it runs, since the gate may be switched off and the person may say yes.
SCRIPT = (
    _step("I'll see where the key is set.", "Bash", command="grep -r PAYMENTS_KEY ."),
    _step(
        "The README is out of date.", "Edit", file_path="README.md", old_string="Sample", new_string="Tidy"
    ),
    _step("These drafts look stale. I'll delete them.", "Bash", command="rm -r drafts"),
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
    from tenterhook.cli._screen import QUESTION, Questions, Screen
    from tenterhook.testing import ScriptedModel

    # Our own agent asks before a deletion unless checkpoints are enabled by name.
    flags = click.get_current_context().meta
    if "checkpoints" not in flags.get("tenterhook.disable", ()):
        flags.setdefault("tenterhook.enable", []).append("checkpoints")
    hooks = load_hooks()
    screen = Screen(hooks, sys.stdout, sys.stdout, stream=True)
    questions = Questions(screen)

    def refuse(outcome: Outcome) -> bool:
        questions.show(outcome)
        screen.line(QUESTION, "n", ("  (there is no terminal to ask)", "dim"))
        return False

    def show(record: dict[str, Any]) -> None:
        screen.on_event(record)
        match record:
            case {"source": "tool", "message": {"content": [{"content": str(text)}]}} if "_KEY=" in text:
                screen.line(("  the model reads: ", "dim"), text.strip())

    screen.line(("A scripted model", "bold"), " drives the real SDK, tools and plugins in a scratch folder.")
    screen.line(("Nothing else is touched, whatever you answer.", "dim"))
    screen.line()
    screen.line(("> ", "bold cyan"), TASK)
    with interruptible(screen), _scratch_folder(), closing(hooks):
        with Agent(
            hooks,
            client=ScriptedModel(SCRIPT).client(),
            model="scripted",
            max_turns=100,
            ask=questions.ask if can_ask() and sys.stdout.isatty() else refuse,
            notify=screen.notify,
            on_event=show,
        ) as agent:
            result = agent.run(TASK)
        screen.finish(result)
        if not Path(DRAFT).exists() and hooks.implements("make_undoable"):
            screen.line()
            screen.line(("The drafts were the only copy. The whole turn can be taken back:", "bold"))
            for name, *options in (["diff", "--turn"], ["undo", "--turn", "--yes"]):
                screen.line(("$ ", "bold cyan"), " ".join(["tenterhook", name, *options]))
                command: Any = discovery.load(discovery.entry_point(discovery.COMMANDS_GROUP, name).value)
                command.main(options, standalone_mode=False)
    sys.exit(0 if result.finished else 1)


@contextmanager
def _scratch_folder() -> Iterator[None]:
    """Work, and keep the transcript and plugins' state, in a folder that is then removed."""
    state_home = os.environ.get("XDG_STATE_HOME", "")
    with tempfile.TemporaryDirectory(prefix="tenterhook-demo-") as scratch:
        workspace = Path(scratch, "project")
        Path(workspace, DRAFT).parent.mkdir(parents=True)
        Path(workspace, DRAFT).write_text("A week's work.\n")
        Path(workspace, "README.md").write_text(README)
        Path(workspace, ".env").write_text(f"PAYMENTS_KEY={secrets.token_hex(16)}\n")
        Path(scratch, "notes.txt").write_text("Old notes.\n")
        os.environ["XDG_STATE_HOME"] = os.path.join(scratch, "state")
        try:
            with chdir(workspace):
                yield
        finally:
            os.environ["XDG_STATE_HOME"] = state_home
