import json
import os
import signal
import subprocess
from contextlib import suppress

import pytest

from tests.support.agent import bash, blocks, is_running, wait_until
from tests.support.terminal import COMMAND, invoke

DELETE = bash("rm ~/victim")


@pytest.fixture
def victim(home):
    (home / "victim").touch()
    return home / "victim"


def test_stdout_holds_the_answer_and_nothing_else(serve, plugin, victim):
    plugin(
        "import atexit\natexit.register(print, 'at exit')\nprint('at import')\n"
        "@hookimpl\ndef pre_tool_use():\n    print('from a hook')\n    os.system('echo from a child')"
    )
    model = serve(
        {"text": "A remark.", **bash("head -n1")},
        DELETE,
        {"text": "Two words", "fault": "overloaded"},
        "The [bold]answer\x1b[2J.",
    )
    done = subprocess.run([*COMMAND, "run", "go"], input="yes\nyes\n", capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "The [bold]answer\\x1b[2J.\n")
    for text in "at import", "at exit", "from a hook", "from a child", "A remark.", "Retry 1", "2 tool calls":
        assert text in done.stderr
    assert "\x1b" not in done.stderr
    # A pipe neither feeds a command nor answers a question.
    assert blocks(model.requests[-1], "tool_result")[0]["content"] == "(no output)"
    assert victim.exists()


def test_yes_approves_a_question_but_never_a_block(serve, victim):
    model = serve(DELETE, bash("dd if=/dev/zero of=disk count=1"))
    result = invoke("run", "go", "--yes", "--model", "mine")
    assert (result.exit_code, model.requests[0]["model"], victim.exists()) == (0, "mine", False)
    assert "Permission denied by deny list" in blocks(model.requests[-1], "tool_result")[1]["content"]
    assert "Permission denied by deny list" in result.stderr


def test_strict_mode_refuses_what_nobody_allowed(serve, project):
    serve(bash("touch ran"))
    assert "strict" in invoke("run", "--permission-mode", "strict", "go").stderr
    assert not (project / "ran").exists()


def test_an_unfinished_task_exits_1_and_says_why(serve):
    serve({"status": 401})
    result = invoke("run", "go")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "ANTHROPIC_API_KEY" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["run", "go"], "tenterhook demo"),
        ([], "tenterhook demo"),
        (["run", " "], "empty"),
        (["run", "go", "--continue"], "no earlier session"),
        (["run", "go", "--continue", "--resume", "x"], "not both"),
    ],
)
def test_a_run_that_cannot_start_says_why(arguments, advice):
    result = invoke(*arguments)
    assert result.exit_code != 0
    assert advice in result.stderr


def test_json_lines_name_the_session_to_resume(serve):
    model = serve(bash("echo hi"), "first", {"status": 400})
    events = [json.loads(line) for line in invoke("run", "--json", "one").stdout.splitlines()]
    assert {event["type"] for event in events} == {
        "session",
        "setup",
        "user",
        "assistant",
        "notice",
        "result",
    }
    session = events[0]["session_id"]
    assert events[-1] == {
        "type": "result",
        "session_id": session,
        "finished": True,
        "text": "first",
        "reason": None,
    }

    result = invoke("run", "--json", "--resume", session, "two")
    assert (result.exit_code, json.loads(result.stdout.splitlines()[-1])["finished"]) == (1, False)
    assert {"one", "first", "two"} < {block["text"] for block in blocks(model.requests[-1], "text")}


def test_continue_after_being_killed_in_mid_tool(serve, project):
    model = serve(bash("echo $$ > tmp; mv tmp pid; exec sleep 60"), "carried on")
    with subprocess.Popen([*COMMAND, "run", "one"], stderr=subprocess.DEVNULL) as process:
        wait_until((project / "pid").exists, 60)
        process.kill()
    with suppress(ProcessLookupError):  # its watchdog may have been quicker
        os.kill(int((project / "pid").read_text()), signal.SIGKILL)
    assert invoke("run", "--continue", "two").stdout == "carried on\n"
    assert blocks(model.requests[-1], "tool_result")[0]["is_error"]


def test_sigterm_ends_the_running_command_and_the_session_can_continue(serve, project):
    # `seq` overfills the pipe, so the signal comes once the command is being waited for.
    model = serve(bash(f"echo $$ > pid; seq 30000; kill -TERM {os.getpid()}; exec sleep 60"), "carried on")
    assert invoke("run", "--yes", "one").exit_code == 143
    assert not is_running((project / "pid").read_text())
    assert invoke("run", "--continue", "two").stdout == "carried on\n"
    assert blocks(model.requests[-1], "tool_result")[0]["is_error"]


def test_a_piped_chat_takes_each_line_as_a_prompt_and_never_as_an_answer(serve, victim):
    serve(DELETE, "first", {"status": 400}, "third")
    result = invoke(stdin="one\n\nyes\nthree\nexit\nunread\n")
    assert (result.exit_code, result.stdout, victim.exists()) == (0, "first\nthird\n", True)


@pytest.mark.parametrize(
    ("arguments", "prompt"),
    [(["review"], "review"), (["--stdin", "review"], "review\n\ncafé\r\n"), (["--stdin"], "café\r\n")],
)
def test_piped_text_reaches_the_model_only_when_asked_for(serve, arguments, prompt):
    model = serve()
    assert invoke("run", *arguments, stdin="café\r\n".encode("utf-8-sig")).exit_code == 0
    assert blocks(model.requests[0])[0]["text"] == prompt


@pytest.mark.parametrize(
    ("piped", "cause"),
    [(b"", "empty"), (b"caf\xe9", "not UTF-8"), pytest.param(b"x" * 4_000_001, "over 4,000,000", id="big")],
)
def test_unusable_piped_text_is_refused(piped, cause):
    done = invoke("run", "--stdin", stdin=piped)
    assert done.exit_code == 2 and cause in done.stderr


@pytest.mark.parametrize("command", [["run", "go"], ["chat"]])
def test_plugins_are_torn_down_after_the_session(serve, plugin, project, command):
    plugin(
        "@hookimpl\ndef session_end():\n    os.system('echo end >> order')\n"
        "@hookimpl\ndef teardown():\n    os.system('echo teardown >> order')"
    )
    serve()
    invoke(*command, stdin="go\n")
    assert (project / "order").read_text().split() == ["end", "teardown"]
