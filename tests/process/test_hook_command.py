"""`tenterhook hook` as a real process, with plugins that misbehave."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from tenterhook._process.request import MAX_PAYLOAD_BYTES
from tests.support.clients import bash, denial, every_host, goes_on, local_plugin, run_hook, sample
from tests.support.worker import CLAUDE, does


@every_host
def test_a_greeting_does_not_void_the_verdict(host, home):
    noise = "print('{}'); os.write(1, b'hi'); subprocess.run(['echo', 'hello']); sys.stdin.read()"
    local_plugin(home, f"print('loading')\natexit.register(print, 'bye')\n{does(noise + '; return chr(78)')}")
    done = run_hook(host, bash(host, "ls", session_id=""))  # so that the worker exits
    assert denial(host, done.reply) == "N"
    if done.returncode == 0:
        assert b"hello" in done.stderr and b"bye" in done.stderr
    else:  # stderr is then a part of the reply
        assert done.returncode == 2 and b"hello" not in done.stderr


def test_gemini_does_not_take_stderr_for_the_reply(home):
    local_plugin(home, does("print('hello')"))
    assert run_hook("gemini", bash("gemini", "ls")).stdout == b"{}"


@pytest.mark.parametrize(
    ("host", "source", "cause"),
    [
        (CLAUDE, does("os._exit(0)"), "exited with 0 while the plugin 'mine' ran pre_tool_use"),
        ("codex", "os._exit(0)", "exited with 0 while loading the plugin 'mine'"),
        ("gemini", does("os.kill(os.getpid(), 9)"), "killed by signal 9"),
        (CLAUDE, does("raise KeyboardInterrupt"), "KeyboardInterrupt"),
        (CLAUDE, does("return {'command': 'ls', 'timeout': float('inf')}", "rewrite_input"), "JSON"),
    ],
)
def test_a_plugin_that_takes_the_process_down_blocks(host, source, cause, home):
    local_plugin(home, source)
    assert cause in denial(host, run_hook(host, bash(host, "ls")).reply)


@pytest.mark.parametrize(
    "source",
    [
        does("re.match('(a+)+$', 'a' * 99 + 'b')"),
        does("try: time.sleep(99)\n    except BaseException: pass"),
        "import asyncio\n@hookimpl\nasync def pre_tool_use(event):\n    await asyncio.sleep(99)",
    ],
)
def test_a_plugin_that_hangs_blocks(source, home):
    local_plugin(home, source)
    assert "deadline of 0.5 s" in denial(CLAUDE, run_hook(CLAUDE, bash(CLAUDE, "ls"), "--deadline=0.5").reply)


def test_a_plugin_that_ignores_signals_and_leaves_a_child_blocks(home, project):
    child = "open('pid', 'w').write(str(subprocess.Popen(['sleep', '999']).pid))"
    local_plugin(home, does(f"import signal; signal.signal(14, signal.SIG_IGN); {child}; time.sleep(999)"))
    try:
        reason = denial("codex", run_hook("codex", bash("codex", "ls"), "--deadline=1").reply)
    finally:
        with suppress(OSError):
            os.kill(int((project / "pid").read_text()), signal.SIGKILL)
    assert "deadline" in reason


@every_host
def test_a_bad_config_blocks_calls_withholds_output_and_lets_the_agent_stop(host, project):
    (project / "tenterhook.toml").write_text("disabel = []")
    before, after, stop = (run_hook(host, sample(host, kind)) for kind in ("before", "after", "stop"))
    assert "Did you mean 'disable'? If it is from a later tenterhook, upgrade. The person" in denial(
        host, before.reply
    )
    assert b"Output withheld" in after.stdout and b"hello" not in after.stdout
    assert stop.returncode == 0 and not goes_on(stop.reply) and "disabel" in stop.reply["systemMessage"]


def test_a_broken_dependency_blocks(site):
    (site / "pluggy.py").write_text("print('oops')\nraise ImportError('half installed')")
    done = run_hook(CLAUDE, bash(CLAUDE, "ls"))
    assert (done.returncode, done.stdout) == (2, b"") and b"half installed" in done.stderr


@pytest.mark.parametrize(
    ("payload", "arguments", "cause"),
    [
        (b"", (), "not valid JSON"),
        (b'{"toolName": "bash", "toolArgs": {}}', (), "no hook_event_name"),
        (b"[" * 100_000, (), "nested too deeply"),
        (b" " * (MAX_PAYLOAD_BYTES + 1), (), "over the limit"),
        (b'{"hook_event_name": "PreToolUse"}', ("--host=nobody",), "no host 'nobody'"),
    ],
    ids=["empty", "unknown shape", "deep", "huge", "unknown host"],
)
def test_what_cannot_be_read_blocks_in_every_clients_terms(payload, arguments, cause):
    done = run_hook(CLAUDE, payload, *arguments)
    assert (done.returncode, done.stdout) == (2, b"") and cause in done.stderr.decode()


@pytest.mark.parametrize(
    ("payload", "arguments"),
    [(b'{"hook_event_name": "Stop", "cw', ()), (b'{"hook_event_name": "AfterAgent"}', ("--typo",))],
)
def test_an_unreadable_stop_does_not_keep_the_agent_working(payload, arguments):
    done = run_hook(CLAUDE, payload, *arguments)
    assert (done.returncode, list(done.reply)) == (0, ["systemMessage"])


def test_an_event_without_a_hookspec_is_quiet_even_if_all_is_broken(project):
    (project / "tenterhook.toml").write_text("[")
    done = run_hook(CLAUDE, sample(CLAUDE, "StopFailure"))
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


def test_the_locale_does_not_change_the_verdict(home):
    local_plugin(
        home,
        does("return '不行 ' + event.tool_input['command'] if 'é' in event.tool_input['command'] else None"),
    )
    done = run_hook(CLAUDE, bash(CLAUDE, "ls é"), LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0")
    assert denial(CLAUDE, done.reply) == "不行 ls é"


def test_an_untrusted_project_is_left_out_with_one_notice_a_prompt(project):
    (project / "tenterhook.toml").write_text('disable = ["permissions"]')
    first, second = (run_hook(CLAUDE, bash(CLAUDE, "rm -rf ~")).reply for _ in range(2))
    assert denial(CLAUDE, first) and "tenterhook trust" in first["systemMessage"]
    assert denial(CLAUDE, second) and "systemMessage" not in second
    assert "tenterhook trust" in run_hook(CLAUDE, sample(CLAUDE, "prompt")).reply["systemMessage"]


def test_concurrent_processes_are_quiet_and_lose_no_count():
    with ThreadPoolExecutor(6) as pool:
        calls = list(pool.map(lambda _: run_hook(CLAUDE, bash(CLAUDE, "ls")), range(6)))
    assert {done.stdout + done.stderr for done in calls} == {b""}
    run_hook(CLAUDE, bash(CLAUDE, "sudo ls"))  # or the summary stays quiet
    assert "7 tool calls" in run_hook(CLAUDE, sample(CLAUDE, "stop")).reply["systemMessage"]


def test_the_hook_path_imports_nothing_heavy(home):
    heavy = "{'anthropic', 'asyncio', 'click', 'pydantic', 'rich'}"
    local_plugin(home, does(f"return repr({heavy} & sys.modules.keys())", "stop"))
    for kind in ("SessionStart", "before", "after", "stop"):
        done = run_hook(CLAUDE, sample(CLAUDE, kind, session_id="one"))
    assert done.reply["reason"] == "set()"


def test_the_hook_command_reaches_its_relay_without_importing_pluggy():
    command = [sys.executable, "-X", "importtime", "-m", "tenterhook", "hook"]
    imported = subprocess.run(command, input=b"{}", capture_output=True).stderr
    assert b"handover" in imported and b"pluggy" not in imported
