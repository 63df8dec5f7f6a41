import subprocess

import pytest

from tenterhook import (
    Hooks,
    PostToolUse,
    PostToolUseFailure,
    PreToolUse,
    SessionStart,
    Stop,
    TenterhookError,
    UserPromptSubmit,
)
from tenterhook_plugins import checks
from tenterhook_plugins._command_line import CommandLine
from tenterhook_plugins.checks import Checks
from tenterhook_plugins.redact import Redact
from tests.plugins.checkpoints.support import Place
from tests.support.agent import bash, blocks, call, is_running, run, wait_until
from tests.support.plugins import user_config, write
from tests.support.secrets import KEY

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


@pytest.mark.parametrize("has_git", [True, False])
def test_after_edit_finds_what_a_script_wrote_but_not_what_git_ignores_or_has(work, has_git):
    write(work / "old.py", "")
    write(work / "restored.py", "")
    write(work / ".gitignore", "built.py")
    write(work / "generate.sh", "touch made.py built.py restored.py notes.md")
    if has_git:
        subprocess.run("git init -q && git add restored.py", shell=True, check=True)
    run([bash("sh generate.sh"), bash("sh /dev/null")], [Checks(after_edit=[{"files": "*.py", "run": LIST}])])
    assert ran(work) == (["made.py"] if has_git else ["built.py", "made.py", "restored.py"])


@pytest.mark.parametrize("command", ["echo > b.txt", "rm -r old", "cd . && cp b.txt c.txt"])
def test_a_call_that_names_all_it_writes_is_not_blamed_for_another_calls_file(work, command):
    hooks = Hooks([Checks(after_edit=[{"files": "*.py", "run": "false"}])])
    given = {"tool_name": "Bash", "tool_input": {"command": command}, "session_id": "s"}
    hooks.dispatch(PreToolUse(**given))
    write(work / "others.py", "")
    assert hooks.dispatch(PostToolUse(**given)).decision == "pass"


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


def test_a_prompt_and_an_idle_stop_each_walk_the_project_once_for_all_checks(work, monkeypatch):
    walks, walk = [], checks._walk
    monkeypatch.setattr(checks, "_walk", lambda root: walks.append(root) or walk(root))
    hooks = Hooks([Checks(before_stop=[{"files": glob, "run": "false"} for glob in ("*.py", "*.md", "*.c")])])
    hooks.dispatch(UserPromptSubmit(session_id="s", prompt="Go."))
    assert len(walks) == 1
    assert not hooks.dispatch(Stop(session_id="s")).blocked and len(walks) == 2


def test_a_check_sees_the_file_that_an_earlier_check_made(work):
    tables = [{"files": "*.in", "run": "touch made.py"}, {"files": "*.py", "run": LIST}]
    hooks = Hooks([Checks(before_stop=tables)])
    hooks.dispatch(SessionStart(session_id="s"))
    write(work / "a.in", "")
    hooks.dispatch(Stop(session_id="s"))
    assert ran(work) == ["made.py"]


def test_in_a_project_too_large_to_look_at_a_check_always_runs(work, monkeypatch):
    monkeypatch.setattr(checks, "MAX_FILES", 0)
    write(work / "a", "")
    hooks = Hooks([Checks(before_stop=[{"run": LIST}])])
    for event in SessionStart(), Stop(), Stop():
        hooks.dispatch(event)
    assert ran(work) == [str(work)] * 2


class Session:
    """Sends each event to new hooks, as another process would get it."""

    def __init__(self, work, run=f"{LIST}; false", table="before_stop"):
        self.work, self.settings = work, {table: [{"files": "*.py", "run": run}]}

    def send(self, kind, **fields):
        event = kind(**{"session_id": "s", "cwd": self.work, "project_dir": self.work, **fields})
        outcome = Hooks([Checks(**self.settings)]).dispatch(event)
        assert outcome.halt or not outcome.errors
        return outcome

    def call(self, command, kind=PreToolUse, **fields):
        return self.send(kind, tool_name="Bash", tool_input={"command": command}, **fields)


@pytest.fixture
def session(work):
    """A turn has begun, in a project whose check cannot pass."""
    write(work / "old.py", "")
    session = Session(work)
    session.send(UserPromptSubmit)
    return session


def test_a_failed_check_does_not_come_back_in_a_turn_that_only_answers(session, work):
    write(work / "a.py", "")
    assert session.send(Stop).blocked
    session.send(UserPromptSubmit)
    assert not session.send(Stop).blocked


def test_the_persons_edit_between_turns_is_not_checked(session, work):
    assert not session.send(Stop).blocked
    write(work / "mine.py", "")
    session.send(UserPromptSubmit)
    assert not session.send(Stop).blocked
    write(work / "agents.py", "")
    assert session.send(Stop).blocked and ran(work) == ["agents.py"]


def test_no_check_runs_at_a_stop_in_plan_mode(session, work):
    write(work / "a.py", "")
    assert not session.send(Stop, permission_mode="plan").blocked and ran(work) == []


def test_a_check_that_sent_the_agent_back_runs_again_even_if_the_change_is_gone(session, work):
    write(work / "a.py", "")
    assert session.send(Stop).blocked
    (work / "a.py").unlink()
    assert session.send(Stop, stop_hook_active=True).blocked


@pytest.mark.parametrize("source", ["agent", "task_notification"])
def test_a_prompt_that_the_person_did_not_write_forgets_no_change(session, work, source):
    write(work / "a.py", "")
    session.send(UserPromptSubmit, source=source)
    session.send(SessionStart, source="compact")
    assert session.send(Stop).blocked


def test_a_prompt_that_is_typed_while_the_agent_works_forgets_no_change(session, work):
    session.send(UserPromptSubmit, prompt_id="1")
    write(work / "a.py", "")
    session.send(UserPromptSubmit, prompt_id="1")
    assert session.send(Stop).blocked
    session.send(UserPromptSubmit, prompt_id="2")
    assert not session.send(Stop).blocked


def test_a_check_that_was_given_up_does_not_come_back_with_a_background_tasks_notice(session, work):
    write(work / "a.py", "")
    assert [session.send(Stop, stop_hook_active=True).halt for _ in range(9)][-1]
    session.send(UserPromptSubmit, source="task_notification")
    assert not session.send(Stop).blocked


def test_in_a_project_too_large_to_look_at_a_turn_that_only_reads_runs_nothing(session, monkeypatch):
    monkeypatch.setattr(checks, "MAX_FILES", 0)
    session.call("cat old.py")
    assert not session.send(Stop).blocked
    session.call("python generate.py")
    assert session.send(Stop).blocked


@pytest.fixture(params=[".claude/worktrees/w", "../w"])
def worktree(request, work):
    place = Place(work)
    place.commit({"old.py": ""})
    place.sh(f"git worktree add -q {request.param}")
    return (work / request.param).resolve()


@pytest.mark.parametrize("is_subagent", [False, True])
def test_before_stop_runs_in_the_worktree_that_was_changed(work, worktree, is_subagent):
    session, stops_in = Session(work, "echo $PWD {files}; false"), work if is_subagent else worktree
    session.send(UserPromptSubmit)
    session.call("python generate.py", cwd=worktree)
    assert not session.send(Stop, cwd=stops_in).blocked
    write(worktree / "a.py", "")
    reason = session.send(Stop, cwd=stops_in).reason
    assert reason.endswith(f"\n{worktree} {worktree}/a.py") and reason.count("The check") == 1
    assert reason.startswith(f"In {worktree}: ") == is_subagent


@pytest.mark.parametrize("is_inside", [False, True])
def test_after_edit_runs_in_the_worktree_that_holds_the_file(work, worktree, is_inside):
    session = Session(work, "echo $PWD {files}; false", "after_edit")
    outcome = session.call(f"touch {worktree}/old.py", PostToolUse, cwd=worktree if is_inside else work)
    assert outcome.reason.endswith(f"\n{worktree} {worktree}/old.py")


def test_22000_files_are_checked_in_batches_and_no_failure_is_buried(work):
    names = [f"{work}/{'long-' * 20}{number}.py" for number in range(22_000)]
    script = f"test -e ../ran; later=$?; {LIST}; test $later = 0 && seq 5000 || {{ echo E501; exit 2; }}"
    assert CommandLine(script, "{files}").run(names, str(work), 60).endswith("exit code 2.\nE501")
    assert [f"{work}/{name}" for name in ran(work)] == names


def test_the_timeout_is_for_all_batches_together(work):
    failure = CommandLine("sleep 0.1; : {files}", "{files}").run(["x" * 90_000] * 9, str(work), 0.25)
    assert failure.endswith("timed out after 0.25 s.")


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
