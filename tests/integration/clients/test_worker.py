"""The worker in the real clients."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from tenterhook._process import workers
from tests.integration.clients.drivers import TENTERHOOK
from tests.support.clients import local_plugin
from tests.support.secrets import KEY
from tests.support.worker import does, is_running, wait_until, worker_pids

RECORDS = """
import json

def record(name, **more):
    with open(os.environ['HOME'] + '/seen.jsonl', 'a') as file:
        print(json.dumps({'name': name, 'pid': os.getpid(), **more}), file=file)

@hookimpl
def observe(event):
    record(event.hook_event_name, command=getattr(event, 'tool_input', {}).get('command'))

@hookimpl
def teardown():
    record('teardown')
"""
RECORDS_ENTRIES = """
from tenterhook._process.judge import RecentVerdicts

def repeat(self, request, repeat=RecentVerdicts.repeat):
    record('entry ' + request.options.entry)
    return repeat(self, request)

RecentVerdicts.repeat = repeat
"""
only_claude = pytest.mark.parametrize("client", ["claude-code"], indirect=True)


def seen(home):
    return [json.loads(line) for line in (home / "seen.jsonl").read_text().splitlines()]


def test_one_worker_serves_the_session_and_does_not_outlive_it(client, home):
    local_plugin(home, RECORDS)
    client.install()
    run = client.run([client.bash("echo one"), client.bash("echo two"), "Done."])
    assert "one" in run.results[0] and "two" in run.results[1]
    [pid] = {each["pid"] for each in seen(home)}
    wait_until(lambda: not is_running(pid), 10)
    names = [each["name"] for each in seen(home)]
    assert (names[0], names.count("PreToolUse"), names[-1]) == ("SessionStart", 2, "teardown")


def test_nor_a_client_that_is_killed(client, home, project):
    local_plugin(home, RECORDS)
    client.install()
    waits = "touch started; until [ -e go ]; do sleep 0.1; done"
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(client.run, [client.bash(waits), "Done."])
        try:
            wait_until(lambda: (project / "started").exists() or running.done(), 200)
            [worker] = workers.running()
            os.kill(worker.client_pid, signal.SIGKILL)
        finally:
            (project / "go").touch()
    assert running.result().exit_code != 0, "That was not the client."
    wait_until(lambda: not is_running(worker.pid), 10)
    assert worker_pids() == [] and "SessionEnd" not in [each["name"] for each in seen(home)]


def test_a_lost_worker_lets_nothing_through_and_the_next_call_works(client, home, project):
    (project / "notes.txt").write_text(f"token {KEY}")
    dies = "if {!r} in event.tool_input['command']: os.kill(os.getpid(), 9)"
    plugin = does(dies.format("touch")) + does(dies.format("notes"), "post_tool_use")
    local_plugin(home, plugin, 'enable = ["redact"]')
    client.install()
    run = client.run([*map(client.bash, ("touch ran", "cat notes.txt", "echo fine")), "Done."])
    assert not (project / "ran").exists() and "tenterhook failed" in run.results[0]
    assert "Output withheld" in run.results[1] and KEY not in run.received
    assert "fine" in run.results[2]


@only_claude
def test_two_slow_hooks_let_no_output_through(client, home, project):
    (project / "notes.txt").write_text(f"token {KEY}")
    slow = "".join(does("time.sleep(999)", name) for name in ("rewrite_output", "post_tool_use"))
    local_plugin(home, slow, 'enable = ["redact"]')
    client.install("--deadline", "4")
    run = client.run([client.bash("cat notes.txt"), "Done."])
    assert "Output withheld" in run.results[0] and KEY not in run.received


@only_claude
@pytest.mark.parametrize("flags", [(), ("--shared",)])
def test_a_python_that_prints_as_it_starts_lets_no_call_through(client, flags, home, project, site):
    local_plugin(home, does("return 'Not today.'"))
    client.install(*flags)
    (site / "sitecustomize.py").write_text("print('hello')")
    client.environment |= {"PYTHONPATH": str(site), "PYTHONUNBUFFERED": "1"}
    client.environment["PATH"] += os.pathsep + str(TENTERHOOK.parent)
    run = client.run([client.bash("touch ran"), "Done."])
    assert not (project / "ran").exists() and "Not today" in run.results[0]


def test_with_two_entries_each_event_is_judged_once(client, home, project):
    local_plugin(
        home,
        RECORDS
        + RECORDS_ENTRIES
        + does("return 'Not today.' if 'touch' in event.tool_input['command'] else None"),
    )
    client.install()
    client.install("--shared")
    client.environment["PATH"] += os.pathsep + str(TENTERHOOK.parent)
    client.environment["GEMINI_CLI_TRUST_WORKSPACE"] = "true"  # each runs a project's hooks only if trusted
    trust = f'projects={{{json.dumps(str(project))}={{trust_level="trusted"}}}}'
    commands = ["echo same", "echo same", "touch ran"]
    arguments = ["-c", trust] if client.host == "codex" else []
    run = client.run([*map(client.bash, commands), "Done."], arguments=arguments)
    assert not (project / "ran").exists() and "Not today" in run.results[2]
    assert {"entry user", "entry shared"} <= {each["name"] for each in seen(home)}
    assert len({each["pid"] for each in seen(home)}) == 1
    assert [each["command"] for each in seen(home) if each["name"] == "PreToolUse"] == commands
    names = [each["name"] for each in seen(home)]
    assert [names.count(name) for name in ("SessionStart", "UserPromptSubmit", "PostToolUse", "Stop")] == [
        1,
        1,
        2,
        1,
    ]
