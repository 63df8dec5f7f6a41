import runpy
import sys
from pathlib import Path

import pytest

from examples import own_hookspec, tool_and_command
from tenterhook import PreToolUse, hookimpl
from tenterhook.testing import ScriptedModel
from tests.support.agent import bash, call, run
from tests.support.cli import cli
from tests.support.plugins import user_config, write

EXAMPLES = Path(__file__).parents[2] / "examples"


@hookimpl(optionalhook=True)
def generated_files():
    return ["*_pb2.py"]


@pytest.mark.parametrize(
    ("name", "decision"), [("uv.lock", "block"), ("a_pb2.py", "block"), ("a.py", "pass")]
)
def test_a_declared_hook_gathers_other_plugins_answers(hooktester, name, decision):
    edit = PreToolUse(tool_name="Edit", tool_input={"file_path": name})
    assert hooktester(own_hookspec, generated_files).fire(edit).decision == decision


def test_a_tool_leaves_a_note_that_a_command_shows(home):
    user_config(home, f'load = ["{tool_and_command.__file__}"]')
    assert cli("notes").stdout == "There are no notes.\n"
    assert run([call("leave_note", text="buy milk")], [tool_and_command]).outputs == ["Noted."]
    assert cli("notes").stdout == "buy milk\n"


def test_the_hand_written_loop_obeys_the_hooks(home, project, monkeypatch, capsys):
    gate = """
        from tenterhook import hookimpl

        @hookimpl
        def pre_tool_use(event):
            return "Not that." if "no" in event.tool_input["command"] else None

        @hookimpl
        def stop(event):
            return None if event.stop_hook_active else "Once more."
    """
    user_config(home, f'load = ["{write(home / "gate.py", gate)}"]')
    model = ScriptedModel([bash("touch no"), bash("touch yes"), bash("exit 3"), "Early.", "Finished."])
    monkeypatch.setattr("anthropic.Anthropic", lambda client=model.client(): client)  # noqa: B008
    monkeypatch.setattr(sys, "argv", ["own_loop.py", "go"])
    with pytest.raises(SystemExit) as ending:
        runpy.run_path(EXAMPLES / "own_loop.py")
    assert not ending.value.code and capsys.readouterr().out == "Finished.\n"
    assert [path.name for path in project.iterdir()] == ["yes"]
    sent = [message["content"] for message in model.requests[-1]["messages"][2::2]]
    assert [result["is_error"] for (result,) in sent[:3]] == [True, False, True]
    assert (sent[0][0]["content"], sent[3]) == ("Not that.", "Once more.")
