import pytest

from tenterhook import Hooks, PostToolUse, PostToolUseFailure, SessionStart, Stop, TenterhookError
from tenterhook_plugins import checks
from tenterhook_plugins.checks import Checks
from tenterhook_plugins.redact import Redact
from tests.agent.support import bash, blocks, call, is_running, run, wait_until
from tests.kernel.support import user_config, write
from tests.redact.fakes import KEY

LIST = "printf '%s\\n' {files} >> ../ran"


@pytest.fixture
def work(project, monkeypatch):
    """The workspace, one folder down, so that checks can keep their records outside it."""
    (project / "work").mkdir()
    monkeypatch.chdir(project / "work")
    return project / "work"


def ran(work):
    """The files that checks were given since the last call."""
    record = work.parent / "ran"
    lines = record.read_text().splitlines() if record.exists() else []
    record.unlink(missing_ok=True)
    return [line.removeprefix(f"{work}/") for line in lines]


def wrote(path, **fields):
    return PostToolUse(tool_name="Write", tool_input={"file_path": str(path)}, **fields)


def test_after_edit_runs_on_what_file_tools_and_the_shell_wrote(work):
    turns = [
        call("Write", file_path="src/a.py", content="1"),
        call("Write", file_path="notes.md", content="1"),
        call("Edit", file_path="src/a.py", old_string="absent", new_string="2"),
        bash("cat src/a.py > b.py; echo > gone.py; rm gone.py"),
        bash("echo > c.py; false"),
        call("Read", file_path="b.py"),
    ]
    run(turns, [Checks(after_edit=[{"files": "*.py", "run": LIST}])])
    assert ran(work) == ["src/a.py", "b.py", "c.py"]


def test_the_model_reads_every_failure_with_the_result(work):
    tables = [{"run": "echo E501 >&2; exit 1"}, {"run": "echo fine"}, {"run": "seq 100000; exit 3"}]
    [output] = run([call("Write", file_path="a", content="")], [Checks(after_edit=tables)]).outputs
    assert output.startswith(
        f"Created {work}/a\n\nThe check `echo E501 >&2; exit 1` failed with exit code 1.\nE501"
    )
    assert "fine" not in output and output.endswith("\n99999\n100000") and len(output) < 7000


@pytest.mark.parametrize("spelling", ["{files}", '"{files}"', "'{files}'"])
def test_a_file_name_is_never_shell_text(work, spelling):
    name = "-a b'\"$(touch no);`touch no`*.py"
    plugin = Checks(after_edit=[{"run": LIST.replace("{files}", spelling)}])
    assert not Hooks([plugin]).dispatch(wrote(write(work / name, ""))).notes
    assert ran(work) == [name] and not (work / "no").exists()


def test_redact_masks_what_a_check_prints(work):
    plugin = Checks(after_edit=[{"run": "cat {files}; false"}])
    outcome = Hooks([plugin, Redact]).dispatch(wrote(write(work / "a", f"token {KEY}")))
    assert outcome.reason.endswith("\ntoken [REDACTED:github-token]")


@pytest.mark.parametrize(
    "command",
    [
        "sh -c 'lint \"$@\"' sh {files}",
        "python3 -c 'import sys; print(sys.argv)' {files}",
        "uv run ruff check {files} && npx prettier --write {files}",
        "printf '%s\\0' {files} | xargs -0 lint",
        'for f in {files}; do bash -n "$f"; done',
        "docker compose exec app lint {files}",
    ],
)
def test_files_may_be_arguments_of_any_program(command):
    assert Hooks([Checks(after_edit=[{"run": command}])]).implements("post_tool_use")


def test_a_timeout_ends_the_whole_command(work):
    plugin = Checks(after_edit=[{"run": "echo so far; sleep 60 & echo $! > pid; wait", "timeout": 0.3}])
    outcome = Hooks([plugin]).dispatch(wrote(write(work / "a", "")))
    assert outcome.reason.endswith("timed out after 0.3 s.\nso far")
    wait_until(lambda: not is_running((work / "pid").read_text()))


def test_before_stop_sends_the_agent_back_until_it_passes(work):
    plugin = Checks(before_stop=[{"files": "*.py", "run": "grep good a.py || { echo 1 failed; exit 1; }"}])
    chat = run([bash("echo bad > a.py"), "Done.", bash("echo good > a.py"), "Mended."], [plugin])
    assert (chat.result.finished, chat.result.text) == (True, "Mended.")
    assert blocks(chat.model.requests[2])[-1]["text"].endswith("exit code 1.\n1 failed")


def test_before_stop_runs_only_if_its_files_changed_since_it_last_passed(work):
    def stop():  # a new process each time
        plugin = Checks(before_stop=[{"files": ["*.py", "/setup.cfg"], "run": f"{LIST}; touch old.py"}])
        assert not Hooks([plugin]).dispatch(Stop(session_id="s")).notes
        return ran(work)

    write(work / "old.py", "")
    plugin = Checks(before_stop=[{"files": ["*.py", "/setup.cfg"], "run": f"{LIST}; touch old.py"}])
    Hooks([plugin]).dispatch(SessionStart(session_id="s"))
    assert stop() == []
    for name in "notes.md", "sub/setup.cfg", "env/pyvenv.cfg", "env/lib/x.py", "node_modules/x.py":
        write(work / name, "")
    assert stop() == []
    write(work / "src/new.py", "")
    assert stop() == ["src/new.py"]
    assert stop() == []
    (work / "src/new.py").unlink()
    assert stop() == ["old.py"]


def test_in_a_project_too_large_to_look_at_it_always_runs(work, monkeypatch):
    monkeypatch.setattr(checks, "MOST_FILES", 0)
    write(work / "a", "")
    hooks = Hooks([Checks(before_stop=[{"run": LIST}])])
    for event in SessionStart(), Stop(), Stop():
        hooks.dispatch(event)
    assert ran(work) == [str(work)] * 2


def test_nothing_runs_in_a_dry_run_or_after_ctrl_c(work):
    hooks = Hooks([Checks(after_edit=[{"run": LIST}], before_stop=[{"run": LIST}])])
    for event in wrote(write(work / "a", ""), dry_run=True), Stop(dry_run=True):
        assert "would run" in hooks.dispatch(event).notices[0]
    hooks.dispatch(
        PostToolUseFailure(tool_name="Bash", tool_input={"command": "echo > a"}, is_interrupt=True)
    )
    assert ran(work) == []


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("file = '*.py'\nrun = 'x'", "Did you mean 'files'"),
        ("files = '*.py'", "run must be a command"),
        ("files = 3\nrun = 'x'", "files must be a glob"),
        ("files = '!a'\nrun = 'x'", "never match"),
        ("run = 'x'\ntimeout = '5'", "timeout must be"),
        ("run = 'x'\ntimeout = 4000", "timeout must be"),
        ("run = \"sh -c 'lint {files}'\"", "inside the code of another program"),
        ("run = 'eval lint {files}'", "inside the code of another program"),
        ("run = 'make lint FILES={files}'", "inside the code of another program"),
        ("run = 'sed s,a,{files}, b'", "inside the code of another program"),
        ("""run = 'docker run image sh -c "lint {files}"'""", "inside the code of another program"),
        ("""run = 'ls {files} | xargs -I% sh -c "lint %"'""", "inside the code of another program"),
        ("run = 'python3 -c \"print({files})\"'", "inside the code of another program"),
    ],
)
def test_a_wrong_table_is_a_config_error(home, table, cause):
    user_config(home, f"enable = ['checks']\n[[plugins.checks.after_edit]]\n{table}")
    with pytest.raises(TenterhookError, match=f"(?s)config.toml.*{cause}"):
        Hooks.load()


def test_a_projects_checks_need_trust(home, work):
    user_config(home, "enable = ['checks']")
    write(work / "tenterhook.toml", "[[plugins.checks.before_stop]]\nrun = 'true'")
    with pytest.raises(TenterhookError, match="trust"):
        Hooks.load()
