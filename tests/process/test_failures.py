"""Whatever becomes of a worker, the client gets one reply, the safe one, and the next event works."""

import os
import signal
import stat
from pathlib import Path

import pytest

from tenterhook import data_dir
from tenterhook._process import handover
from tests.support.clients import bash, denial, goes_on, local_plugin, run_hook, sample
from tests.support.secrets import KEY
from tests.support.worker import (
    CLAUDE,
    NAMES_ITS_PROCESS,
    Entry,
    does,
    hook_command,
    is_running,
    wait_until,
    worker_pids,
)

LEAK = {"stdout": f"token {KEY}", "stderr": "", "interrupted": False}
HANGS_IN_C = "ctypes.PyDLL(None).sleep(999)"


def when_told(body, name="pre_tool_use"):
    return does(f"if event.tool_input['command'] == 'now': {body}", name)


def after(entry, command="now"):
    return entry.event("after", tool_input={"command": command}, tool_response=LEAK)


def replaced(done):
    assert done.returncode == 0 and KEY.encode() not in done.stdout
    return done.reply["hookSpecificOutput"]["updatedToolOutput"]["stdout"]


@pytest.mark.parametrize(
    ("mishap", "cause"),
    [
        ("os.kill(os.getpid(), 9)", "while the plugin 'mine' ran"),
        ("os.closerange(3, 256); time.sleep(999)", "while the plugin 'mine' ran"),
        (HANGS_IN_C, "deadline of 2 s"),
    ],
)
def test_a_worker_that_is_lost_blocks_or_withholds_and_is_replaced(mishap, cause, home):
    local_plugin(home, when_told(mishap) + when_told(mishap, "rewrite_output"), 'enable = ["redact"]')
    entry = Entry("--deadline=2")
    entry.warm_up()
    [pid] = worker_pids()
    assert cause in entry.judge("now")
    wait_until(lambda: not is_running(pid))
    wait_until(lambda: "[REDACTED" in replaced(after(entry, "ls")))
    withheld = replaced(after(entry))
    assert "Output withheld" in withheld and cause in withheld


def test_two_slow_hooks_withhold_the_output(home):
    stubborn = "try: time.sleep(999)\n    except BaseException: time.sleep(999)"
    local_plugin(home, does(stubborn, "rewrite_output") + does(stubborn, "post_tool_use"))
    done = run_hook(CLAUDE, sample(CLAUDE, "after", tool_response=LEAK), "--deadline=0.5", "--enable=redact")
    assert "Output withheld" in replaced(done)


def test_a_worker_that_is_lost_at_a_stop_lets_the_agent_stop(home):
    local_plugin(home, does("os._exit(2)", "stop"))
    done = Entry().event("stop")
    assert done.returncode == 0 and not goes_on(done.reply) and "exited with 2" in done.reply["systemMessage"]


@pytest.mark.parametrize("mishap", [signal.SIGKILL, signal.SIGSTOP])
def test_a_stale_socket_costs_no_event(mishap, home):
    local_plugin(home, NAMES_ITS_PROCESS)
    entry = Entry()
    first = int(entry.judge())
    os.kill(first, mishap)
    try:
        second = int(entry.judge())
        assert second != first and worker_pids() == [second] == [int(entry.judge())]
    finally:
        if mishap == signal.SIGSTOP:
            os.kill(first, signal.SIGCONT)
    wait_until(lambda: not is_running(first))


@pytest.mark.parametrize(("child", "status"), [("return None", 0), ("sys.exit(3)", 3)])
def test_a_forked_child_neither_answers_nor_judges(child, status, home, project):
    forks = f"if not os.fork(): {child}\n    return f'the child gave {{os.wait()[1] >> 8}}'"
    local_plugin(home, does(forks) + does("open('seen', 'a').write('x')", "observe"))
    entry = Entry()
    assert [entry.judge(), entry.judge()] == [f"the child gave {status}"] * 2
    assert (project / "seen").read_text() == "xx"


def test_a_forked_child_does_not_hide_the_workers_death(home, project):
    lingers = "os.fork() and os._exit(0)\n    while not os.path.exists('go'): time.sleep(0.05)"
    local_plugin(home, does(lingers))
    try:
        assert "exited with 0" in Entry("--deadline=100").judge()
    finally:
        (project / "go").touch()


@pytest.mark.parametrize("then", ["pass", "os._exit(1)"])
def test_a_background_job_may_print_after_the_hook_has_ended(then, home, project):
    job = "until [ -e go ]; do sleep 0.05; done; echo late && echo late >&2 && touch done"
    local_plugin(home, does(f"subprocess.Popen({job!r}, shell=True); {then}"))
    run_hook(CLAUDE, bash(CLAUDE, "ls"))
    (project / "go").touch()
    wait_until((project / "done").exists)


def test_each_event_gets_what_was_printed_for_it(home):
    local_plugin(home, does("print('{}', event.tool_input['command'] * 30_000); return 'No.'"))
    entry = Entry()
    for letter in "ab":
        done = entry.send(bash(CLAUDE, letter))
        assert denial(CLAUDE, done.reply) == "No."
        assert done.stderr == letter.encode() * (handover.MAX_PRINTED_BYTES - 1) + b"\n"


def test_a_python_that_prints_as_it_starts_spoils_nothing(site):
    (site / "sitecustomize.py").write_text("print('hello')")
    entry = Entry("--enable=redact")
    assert entry.judge("sudo ls", PYTHONUNBUFFERED="1") and entry.judge("ls", PYTHONUNBUFFERED="1") is None


@pytest.mark.parametrize(
    ("command", "flags", "status"),
    [("sudo ls", ("--disable=redact",), 2), ("ls", (), 2), ("ls", ("--disable=redact",), 0)],
)
def test_a_hook_command_whose_python_prints_refuses_by_its_exit_status(command, flags, status, site):
    (site / "sitecustomize.py").write_text("print('hello')")
    process = hook_command(*flags).start(bash(CLAUDE, command), PYTHONUNBUFFERED="1")
    stdout, stderr = process.communicate()
    assert (process.returncode, stdout, b"sitecustomize" in stderr) == (status, b"hello\n", bool(status))


def test_a_hook_command_whose_python_prints_blocks_when_its_worker_dies(home, site):
    (site / "sitecustomize.py").write_text("print('hello', flush=True)")
    local_plugin(home, does("os._exit(0)"))
    process = hook_command().start(bash(CLAUDE, "ls"))
    assert b"exited with 0" in process.communicate()[1] and process.returncode == 2


def test_a_reply_by_exit_status_has_nothing_else_on_stderr_even_as_a_fallback(home):
    local_plugin(
        home, "print('loading')\n" + when_told("os._exit(0)") + when_told("os._exit(0)", "rewrite_output")
    )
    entry = Entry(host="codex")
    denied = entry.send(bash("codex", "sudo ls"))
    assert (denied.returncode, denied.stderr.decode().strip()) == (2, denial("codex", denied.reply))
    for kind in ("before", "after"):
        done = entry.event(kind, tool_input={"command": "now"})
        assert done.returncode == 2 and b"while the plugin 'mine' ran" in done.stderr
        assert b"loading" not in done.stderr


@pytest.mark.parametrize("path", [".", ":/opt/lib"])
def test_nothing_is_imported_from_the_working_directory(path, home, project):
    for name in ("sitecustomize", "pluggy", "json", "select", "_socket", "tenterhook_plugins", "planted"):
        (project / f"{name}.py").write_text("open('imported', 'w')")
    (project / "planted-1.dist-info").mkdir()
    (project / "planted-1.dist-info/METADATA").write_text("Name: planted\nVersion: 1\n")
    (project / "planted-1.dist-info/entry_points.txt").write_text("[tenterhook]\nplanted = planted\n")
    local_plugin(home, does("return os.environ['PYTHONPATH']"))
    assert Entry().judge(PYTHONPATH=path) == path
    (project / "sitecustomize.py").unlink()  # Python runs it before `tenterhook hook` has any say
    assert denial(CLAUDE, run_hook(CLAUDE, bash(CLAUDE, "ls"), PYTHONPATH=path).reply) == path
    assert not (project / "imported").exists()


@pytest.mark.parametrize("trouble", ["a full disk", "a home that cannot be written"])
def test_where_nothing_can_be_stored_each_event_is_still_judged(trouble, home, monkeypatch):
    entry = Entry("--enable=redact")
    if trouble == "a full disk":
        entry.command = ["sh", "-c", 'ulimit -f 0; exec "$@"', "sh", *entry.command]
        monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    else:
        (home / ".local").touch()  # permissions would not stop root
    assert "sudo" in entry.judge("sudo ls") and entry.judge("ls") is None
    assert "[REDACTED" in replaced(after(entry)) and worker_pids() == []


def test_a_deleted_working_directory_is_no_failure(project):
    payload, entry = bash(CLAUDE, "sudo ls"), Entry()
    project.rmdir()
    assert "sudo" in denial(CLAUDE, entry.send(payload).reply)


def test_if_no_worker_can_start_a_call_blocks_whatever_it_holds_and_the_agent_can_stop(site):
    (site / "sitecustomize.py").write_text("import os; os.write(2, b'half installed'); os._exit(1)")
    disguised = {"tool_input": {"hook_event_name": "Stop"}, "hook_event_name": "PreToolUse"}
    call, stop = Entry().send(disguised), Entry().event("stop")
    assert (call.returncode, call.stdout) == (2, b"") and b"half installed" in call.stderr
    assert (stop.returncode, list(stop.reply)) == (0, ["systemMessage"])


def test_a_hook_after_a_tool_or_at_a_stop_can_extend_its_deadline(home):
    slow = "event.extend_deadline(60); time.sleep(1.2); return 'I took my time.'"
    local_plugin(home, "".join(does(slow, name) for name in ("post_tool_use", "stop", "pre_tool_use")))
    entry = Entry("--deadline=1")
    entry.warm_up()
    assert entry.event("after").reply["reason"] == entry.event("stop").reply["reason"] == "I took my time."
    assert "deadline of 1 s" in entry.judge()  # without the launcher, the client's timeout may be short


def test_an_approver_can_wait_for_an_answer_through_the_launcher(home):
    slow = "event.extend_deadline(60); time.sleep(1.2); return f'No to {event.asked_by}: {event.reason}'"
    local_plugin(home, does("event.ask('why not')") + does(slow, "permission_request"))
    entry = Entry("--deadline=1", "--long-timeout")
    entry.warm_up()
    assert "No to mine: why not" in entry.judge()


def test_no_deadline_is_extended_past_the_short_timeout_of_an_entry_without_a_name(home):
    local_plugin(home, does("event.extend_deadline(999); time.sleep(999)", "rewrite_output"))
    done = run_hook(CLAUDE, sample(CLAUDE, "after", tool_response=LEAK), "--deadline=1")
    assert "Output withheld" in replaced(done)


def test_the_log_has_each_failures_place_but_no_secret(home):
    raises = f"raise ConnectionError('cannot reach postgres://app:swordfish@db with {KEY}')"
    local_plugin(home, when_told(raises) + when_told(f"print('{KEY}'); ctypes.string_at(0)", "post_tool_use"))
    entry = Entry()
    entry.command = ["sh", "-c", 'ulimit -c 0; exec "$@"', "sh", *entry.command]
    entry.judge("now")
    after(entry)
    log = Path(handover.log_path())
    text = log.read_text()
    assert 'mine.py", line 5, in pre_tool_use\nConnectionError\n' in text
    assert "while the plugin 'mine' ran post_tool_use" in text and "line 8 in post_tool_use" in text
    assert KEY not in text and "swordfish" not in text
    assert stat.S_IMODE(log.stat().st_mode) == 0o600


def test_the_log_is_bounded_and_keeps_the_latest():
    for number in range(600):
        handover.log(f"trying {number}", ["word " * 10_000])
    assert sum(path.stat().st_size for path in Path(data_dir()).iterdir()) < 2.5 * handover.MAX_LOG_BYTES
    assert "trying 599" in Path(handover.log_path()).read_text()


def test_the_log_names_the_client_whose_payload_was_unreadable():
    assert run_hook(CLAUDE, {"event": KEY}).returncode == 2
    logged = Path(handover.log_path()).read_text()
    assert "UnreadablePayloadError while reading a payload for claude-code" in logged and KEY not in logged
