"""With no config, the person sees and takes back a whole turn of a real client."""

import json
import subprocess

import pytest

from tests.integration.clients.copilot_driver import Copilot
from tests.integration.clients.drivers import ClaudeCode, Codex, Gemini, ScriptingCodex, text_in
from tests.integration.clients.javascript_drivers import Opencode
from tests.plugins.checkpoints.support import contents_of

APP = "import old_name\n\none = 1\ntwo = 2\nthree = 3\nfour = 4\nlast = 'mine'\n"
RENAME = """\
import pathlib
for path in pathlib.Path("src").glob("*.py"):
    path.write_text(path.read_text().replace("old_name", "new_name"))
pathlib.Path("local.cfg").write_text("rewritten\\n")
"""
TRACKED = {
    ".gitignore": "local.cfg\n.claude/\nnode_modules/\n",
    "rename.py": RENAME,
    "src/app.py": APP,
    "src/old_name.py": "value = 1\n",
    "src/user.py": "from old_name import value\n",
}
UNTRACKED = {"notes/only.txt": "the only copy\n", "local.cfg": "ignored, and the only copy\n"}


def each_of(*kinds):
    return pytest.mark.parametrize("client", kinds, indirect=True, ids=lambda kind: kind.host)


@pytest.fixture
def client(request, home, project):
    """A client with tenterhook installed, in a repository that has work which git lacks."""
    client = request.param(home, project)
    write(project, TRACKED)
    for arguments in (["init", "-b", "work"], ["add", "."], ["commit", "-m", "one"]):
        git(client, *arguments)
    write(project, UNTRACKED)
    client.install()
    return client


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)


def git(client, *arguments):
    command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com", *arguments]
    subprocess.run(command, cwd=client.project, env=client.environment, check=True, capture_output=True)


def output_of(client, *arguments):
    done = client.tenterhook(*arguments)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def listed(client):
    return [json.loads(line) for line in output_of(client, "checkpoints", "--json").splitlines()]


def refactoring(client):
    return [
        *client.edit("src/app.py", "one = 1", "one = 'edited'"),
        client.write("src/added.py", "added = True\n"),
        client.bash("mv src/old_name.py src/new_name.py"),
        client.bash("python3 rename.py"),
        client.bash("rm -r notes"),
        "Done.",
    ]


@each_of(ClaudeCode, Codex, Copilot, Opencode)
def test_a_whole_turn_is_shown_and_put_back_with_the_persons_edit_kept(client, project):
    write(project, {"src/app.py": (edited := APP.replace("'mine'", "'by hand'"))})
    expected = contents_of(project)
    write(project, {"src/app.py": APP})

    run = client.run(refactoring(client), "Rename the module.")
    app = project / "src/app.py"
    assert app.read_text().startswith("import new_name\n\none = 'edited'\n"), run.results
    assert not (project / "notes").exists(), run.results
    app.write_text(app.read_text().replace("'mine'", "'by hand'"))

    assert "Rename the module." in output_of(client, "checkpoints")
    shown = output_of(client, "diff", "--turn")
    for line in ("+one = 'edited'", "+added = True", "+from new_name import value", "-the only copy"):
        assert line in shown
    assert "{old_name.py → new_name.py}" in shown and "by hand" not in shown

    output_of(client, "undo", "--turn", "--yes")
    assert app.read_text() == edited and contents_of(project) == expected

    told = text_in(client.run(["I see."], "Go on.", resume=True).requests[-1])
    news = told[told.rindex("Done.") :]
    assert "notes/only.txt" in news and "src/user.py" in news


@each_of(Gemini)
def test_a_deletion_passes_and_is_undone_by_itself(client, project):
    client.run([client.bash("rm -r notes"), client.bash("python3 rename.py"), client.bash("ls"), "Done."])
    script, deletion = listed(client)
    assert (script["call"], deletion["call"]) == ("python3 rename.py", "rm -r notes")
    output_of(client, "undo", str(deletion["id"]), "--yes")
    assert (project / "notes/only.txt").read_text() == UNTRACKED["notes/only.txt"]
    assert (project / "local.cfg").read_text() == "rewritten\n"


@each_of(ClaudeCode, ScriptingCodex, Copilot, Opencode)
def test_the_work_of_parallel_subagents_is_undone_with_their_parents_turn(client, project):
    before = contents_of(project)

    def meet(me, other):  # so that their calls are sure to overlap
        return f"touch {me}.began; for i in $(seq 100); do [ -e {other}.began ] && break; sleep 0.2; done"

    routes = {
        "FIRST": [client.bash(meet("first", "second") + "; python3 rename.py"), "Renamed."],
        "SECOND": [client.bash(meet("second", "first")), client.bash("rm -r notes"), "Deleted."],
    }
    own = client.write("summary.txt", "done\n")
    run = client.run([*client.subagents(*routes), own, "Done."], routes=routes)
    assert (project / "local.cfg").read_text() == "rewritten\n", run.results
    assert (project / "summary.txt").exists() and not (project / "notes").exists(), run.results

    assert len({call["turn"] for call in listed(client)}) == 1
    output_of(client, "undo", "--turn", "--yes")
    assert contents_of(project) == before


@each_of(Copilot)
def test_a_command_that_runs_after_its_result_in_async_mode_is_undone(client, project):
    before = contents_of(project)
    write(project, {f"node_modules/{number}.js": "" for number in range(3000)})  # these keep `rm` busy
    late = client.bash("rm -r node_modules notes; sleep 2; python3 rename.py", mode="async", shellId="late")
    wait = {"tool": "read_bash", "input": {"shellId": "late", "delay": 20}}
    run = client.run([late, wait, "Done."])
    assert not (project / "notes/only.txt").exists(), run.results
    assert "src/user.py" in output_of(client, "undo", "--turn", "--yes")  # it is named, and kept
    assert (project / "notes/only.txt").read_text() == UNTRACKED["notes/only.txt"]
    output_of(client, "undo", str(listed(client)[-1]["turn"]), "--all", "--yes")
    assert contents_of(project) == before


@each_of(ClaudeCode)
def test_a_turn_that_moves_to_a_worktree_is_undone_in_both_checkouts(client, project):
    worktree = project / ".claude/worktrees/side"
    replies = [
        client.bash("rm -r notes"),
        {"tool": "EnterWorktree", "input": {"name": "side"}},
        client.bash("python3 rename.py"),
        client.write(worktree / "src/added.py", "added = True\n"),
        "Done.",
    ]
    run = client.run(replies)
    assert "new_name" in (worktree / "src/user.py").read_text(), run.results
    shown = output_of(client, "diff", "--turn")
    assert "-the only copy" in shown and "+added = True" in shown

    output_of(client, "undo", "--turn", "--yes")
    assert (project / "notes/only.txt").read_text() == UNTRACKED["notes/only.txt"]
    files = [path for path in worktree.rglob("*") if path.is_file() and path.name != ".git"]
    assert {str(path.relative_to(worktree)): path.read_text() for path in files} == TRACKED


@each_of(Codex, Copilot, Opencode)
def test_a_turn_that_starts_in_a_worktree_is_undone_there(client, project, tmp_path):
    git(client, "worktree", "add", "-b", "side", tmp_path / "side")
    client.project = worktree = tmp_path / "side"
    write(worktree, UNTRACKED)
    before = contents_of(project), contents_of(worktree)
    run = client.run(refactoring(client))
    assert not (worktree / "notes").exists(), run.results
    output_of(client, "undo", "--turn", "--yes")
    assert (contents_of(project), contents_of(worktree)) == before
