"""What a page supposes that an agent has done. The hooks are real, and Python stands in for the shell."""

import shutil
from contextlib import closing
from pathlib import Path

from tenterhook import Hooks, PreToolUse, ToolError, UserPromptSubmit


def play(plugin, calls, prompt=None):
    """Take each command through the hooks, with the function that does its work. The person says yes."""
    with closing(Hooks.load(enable=[plugin])) as hooks:
        if prompt:
            hooks.dispatch(UserPromptSubmit(prompt=prompt, session_id="7c1e90ab"))
        for number, (command, work) in enumerate(calls.items()):
            call = PreToolUse(
                tool_name="Bash",
                tool_input={"command": command},
                session_id="7c1e90ab",
                tool_use_id=f"call-{number}",
            )
            hooks.call_tool(call, work, ask=lambda outcome: True)


def succeed(tool_input):
    return "done"


def fail(tool_input):
    raise ToolError("1 failed")


def delete_drafts(tool_input):
    shutil.rmtree("drafts")
    return ""


def empty_the_app(tool_input):
    Path("app.py").write_text("")
    return ""


def a_deletion():
    Path("drafts").mkdir()
    Path("drafts/chapter-1.md").write_text("It was a dark night.\n")
    play("checkpoints", {"rm -r drafts": delete_drafts})


def a_turn():
    Path("drafts").mkdir()
    Path("drafts/chapter-1.md").write_text("It was a dark night.\n")
    Path("app.py").write_text("print('hello')\n")
    play("checkpoints", {"rm -r drafts": delete_drafts, "python tidy.py": empty_the_app}, "Tidy up")


def a_days_work():
    play(
        "audit",
        {"ls": succeed, "pytest": fail, "sudo make install": succeed, "npm publish": succeed},
        "Release it",
    )


SCENES = {
    "README.md": a_turn,
    "docs/tutorial.md": a_deletion,
    "docs/checkpoints.md": a_turn,
    "docs/audit.md": a_days_work,
}
