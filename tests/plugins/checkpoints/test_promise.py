"""What passes because it can be undone, and what must still ask."""

import os
import time

import pytest

from tenterhook import PreToolUse, hookimpl
from tenterhook_plugins._git import Git
from tenterhook_plugins._losses import promise
from tenterhook_plugins.permissions import Permissions
from tests.plugins.checkpoints.support import COMMIT, IDENTITY, Place, contents_of, is_promised, store_files


@pytest.mark.parametrize(
    "command",
    [
        "rm app.py",
        "unlink app.py",
        "/bin/rm -rf notes/ app.py 2>/dev/null",
        "rm -r data",
        "rm notes/*.txt",
        "rm -r notes/{a.txt,deep}",
        'rm -r "$PWD/notes"',
        "# Tidy up (it's time)\nls && cd notes && rm -r deep; ls | wc -l",
        "cd missing; rm app.py",
        "if [ -f app.py ]; then rm app.py; fi",
        "rm -r notes && mkdir notes && echo new > notes/a.txt",
        "rm app.py && mkdir app.py && touch app.py/inside",
        "echo gone > data/only.csv; rm app.py",
        "git checkout -- src/main.py",
        "git checkout .",
        "git checkout HEAD -- src",
        "git -C src restore '*.py'",
        "git restore --source=HEAD -SW src",
        "git reset --hard",
        "git reset -q --hard HEAD && git clean -fd",
        "git clean -fdx",
        "git rm -rf notes",
        "sh app.py; rm -f app.py notes/a.txt",
        "mv notes/a.txt app.py && rm app.py",
        "cp src/main.py main.bak && git checkout src/main.py",
        "mkdir -p old && cp app.py old/ && rm -r notes",
        "git checkout main -- src",
        "git restore -s main src",
        "cat > t.sh <<'EOF' && ls\nit's $(odd) & rm -r notes\nEOF\nsh t.sh; rm t.sh app.py",
        "cat <<EOF > app.py\nprint(1)\nEOF\nrm app.py",
        "export A=1; B=2 sh t.sh; sleep 0; . .venv/bin/activate; rm app.py",
    ],
)
def test_it_passes_and_comes_back(repository, command):
    assert repository.is_undoable(command)


@pytest.mark.parametrize(
    ("command", "why"),
    [
        ("rm app.py ../a", "/a is not inside the project"),
        ("rm $X", "the path cannot be worked out"),
        ("rm .git/index", "belongs to version control"),
        ("shred -u app.py", "only a plain `rm`"),
        ("git stash drop", "not git's own records"),
        ("ssh host rm a", "on another machine"),
        ("make && rm -r notes", "an earlier command"),
        ('rm -rf "D:\\Project"', "is not understood"),
    ],
)
def test_a_question_says_why_no_checkpoint_covers_it(place, command, why):
    assert why in place.before(place.call(command)).reason.partition("No checkpoint covers it: ")[2]


def test_the_line_names_the_checkpoint(place):
    outcome = place.run("rm -r notes", host="tenterhook")
    assert outcome.notices == ("Saved first. To take this back: tenterhook undo 1",)
    assert place.listed()[0]["id"] == "1"


def test_commands_that_cannot_be_proved_ask(repository, tmp_path):
    repository.sh(f"ln -s {tmp_path} notes/link && ln app.py twin && ln -s notes/deep below")
    unproved = [
        "mv data notes/ && rm -r notes",
        "ln -s ../out o && rm -r o/",
        "shred -u twin",
        "rm -rf notes/*/",
        "rm -r notes/link/",
        "rm n*/a.txt",
        "find -L notes -type f -delete",
        "find . -name index -delete",
        "rm notes/[[:alpha:]].txt",
        "rm -rf notes/**",
        "rm -rf ~/Downloads/*",
        "rm app.py ../out/file",
        "rm -rf .git",
        "rm .git/index",
        "rm $UNKNOWN",
        "for f in *.py; do rm $f; done",
        "while true; do rm -r notes; mv data notes; done",
        "rm -r notes & mv data notes/",
        "rm -r notes | mv data notes/",
        "ls | xargs rm",
        "sleep 600; rm app.py",
        "./rm app.py",
        "cd below && cd .. && rm a.txt",
        "cd -P below && rm b.txt",
        "GIT_WORK_TREE=data git reset --hard",
        "git --work-tree=data reset --hard",
        "git -c submodule.recurse=true reset --hard",
        "git reset --hard HEAD~1",
        "git checkout -f main",
        "git checkout missing -- src",
        "git checkout -- ':!notes'",
        "git read-tree -u --reset HEAD; rm app.py",
        "sh s.sh && rm -r notes",
        "sh s.sh && rm notes/*.txt",
        "sh s.sh && rm new/a.txt",
        "sh s.sh && rm below/b.txt",
        "sh s.sh && cd notes && rm a.txt",
        ". ./s.sh && rm app.py",
        "command cd notes && rm app.py",
        "mv below l2 && rm -r l2/",
        "mv notes old && mv below notes && rm notes/b.txt",
        "mv ../out/file app.py && rm app.py",
        "cp -a below l2 && rm -r l2/",
        "cp app.py ./-r && rm *",
        "git stash pop && git checkout -- .",
        "git add src && git reset --hard",
        'rm -rf "D:\\Project"',
        "rm -rf D:/Project",
        "rm -rf %TEMP%",
        "acme rm app.py",
        "cat <<EOF\n$(mv data notes)\nEOF\nrm -r notes",
        "cat <<'EOF' &\nEOF\nrm app.py",
        "cat <<'A' <<B\nA\n$(ls)\nB\nrm app.py",
        "bash <<'EOF'\nrm app.py\nEOF",
        "PATH=. ; rm app.py",
        "export GIT_WORK_TREE=data; git reset --hard",
        "sleep 1; rm -r notes",
        "git stash drop",
        "tenterhook undo --yes",
        "git branch -D main",
    ]
    assert [command for command in unproved if not repository.asks(command)] == []


@pytest.mark.parametrize(
    "setup",
    [
        "mkdir notes/deep/.hg",
        "mkdir notes/env && touch notes/env/pyvenv.cfg",
        "git init -q notes/deep",
        "mkfifo notes/pipe",
        "git init -q notes/build",
    ],
)
def test_a_folder_with_something_that_cannot_be_saved_asks(place, setup):
    place.run("touch earlier")  # so that the folder is already held
    place.sh(setup)
    outcome = place.before(place.call("rm -r notes"))
    assert outcome.decision == "ask" and "No checkpoint covers it: notes/" in outcome.reason
    assert place.is_undoable("rm app.py")


@pytest.mark.parametrize("name", ["src/build/new.py", "src/build/new/a.py", "src/coverage"])
def test_work_that_only_looks_like_build_output_comes_back(repository, name):
    repository.commit({"src/build/steps.py": "tracked"})
    repository.write({name: "the only copy"})
    for command in ("rm -r src", "git clean -fd", f"rm -rf {'/'.join(name.split('/')[:2])}"):
        assert repository.is_undoable(command)


def test_a_folder_that_holds_a_secret_an_ignored_file_and_a_cache_comes_back(repository):
    repository.write({"notes/.env": "KEY=1", "notes/run.log": "kept", "notes/__pycache__/a.pyc": ""})
    assert is_promised(repository.run("rm -r notes"))
    repository.undo()
    assert (repository.read("notes/.env"), repository.read("notes/run.log")) == ("KEY=1", "kept")


@pytest.mark.parametrize("command", ["git checkout HEAD~1 -- .", "git restore --source=HEAD~1 notes app.py"])
def test_files_that_are_taken_from_an_older_commit_come_back(repository, command):
    repository.sh("git rm -q app.py")
    repository.commit({"notes/a.txt": "newer", "notes/added.txt": "added"})
    repository.write({"app.py": "untracked", "notes/deep/b.txt": "edited"})
    assert repository.is_undoable(command)


def test_taking_one_side_of_a_conflict_comes_back_but_settling_it_asks(repository):
    repository.sh(
        f"git checkout -qb other && git add -A && {COMMIT} && git checkout -q main && echo ours > src/main.py"
        f" && git add -A && {COMMIT} && ! {IDENTITY} merge other && echo half solved >> src/main.py"
    )
    assert repository.is_undoable("git checkout --theirs src/main.py")
    assert repository.asks("git checkout HEAD -- src/main.py")


def test_quoted_brackets_and_odd_names_are_only_names(place):
    place.write(
        {"app/[id]/page.tsx": "page", "odd/a\nb": "1", "odd/-f": "2", "odd/:(x)*": "3", "odd/git~1": "4"}
    )
    assert place.is_undoable("rm -r 'app/[id]' odd")


def test_a_file_that_a_wildcard_would_make_an_option_asks(place):
    place.write({"notes/-r": ""})
    assert place.asks("cd notes && rm *")


@pytest.mark.parametrize("command", ["git reset --hard", "git checkout HEAD -- src", "git rm -f src/main.py"])
def test_content_that_is_only_staged_asks(repository, command):
    repository.sh("git add src && echo later > src/main.py")
    assert repository.asks(command)
    assert repository.is_undoable("git checkout -- src")


def test_a_reset_that_would_end_a_merge_asks(repository):
    repository.sh("git rev-parse HEAD > .git/MERGE_HEAD")
    assert repository.asks("git reset --hard")


@pytest.mark.parametrize("hide", ["true", "git update-index --assume-unchanged kept.log"])
def test_a_tracked_file_that_is_ignored_is_held(repository, hide):
    repository.sh(
        f"echo old > kept.log && git add -f kept.log && {COMMIT} && {hide} && echo newer > kept.log"
    )
    assert repository.is_undoable("git reset --hard")
    repository.run("./script", really="rm kept.log")
    repository.undo()
    assert repository.read("kept.log") == "newer\n"


@pytest.mark.parametrize(
    "command",
    [
        "git reset --hard && git clean -fd",
        "rm .gitignore; git clean -fd",
        "echo > .gitignore; git clean -fd",
        "git clean -fd -e '!local/'",
        "git clean -fX -- local/deep/cache",
    ],
)
def test_clean_that_reaches_ignored_files_needs_them_held(repository, command):
    repository.write({".gitignore": "local/\n", "local/work": "mine", "local/deep/cache": "x"})
    assert repository.is_undoable(command)
    os.mkfifo(repository.root / "local/pipe")
    assert repository.asks(command)


def test_what_a_discard_leaves_alone_need_not_be_held(repository):
    repository.write({"data/.hg/requires": "", "new.txt": "new"})
    assert repository.is_undoable("git reset --hard && git clean -fd")


def test_what_stands_in_the_way_of_a_discard_is_held(repository):
    repository.sh("rm -r app.py notes && mkdir app.py && echo x > app.py/mine.log && echo y > notes")
    assert repository.is_undoable("git reset --hard")


def test_a_deletion_through_a_link_that_git_brings_back_asks(repository):
    repository.sh(f"ln -s data link && git add link && {COMMIT} && rm link")
    assert repository.asks("git checkout -- link && rm -r link/")


def test_a_submodule_counts_only_at_or_below_a_target(repository, tmp_path):
    Place(tmp_path).commit({"lib.py": "library"})
    repository.sh(f"{IDENTITY} submodule -q add {tmp_path} vendor/lib && {COMMIT}")
    assert repository.is_undoable("git checkout -- src")
    assert repository.is_undoable("rm vendor/lib/lib.py")
    assert repository.asks("rm -r vendor")
    assert repository.asks("git reset --hard")


def test_a_linked_worktree_is_a_workspace_of_its_own(repository, tmp_path):
    repository.sh(f"git worktree add -q {tmp_path}/tree")
    linked = Place(tmp_path / "tree")
    linked.write({"app.py": "changed here"})
    assert linked.is_undoable("git reset --hard")
    assert linked.asks("rm .git")
    assert repository.listed() == []


def test_a_discard_from_a_subfolder_is_held_for_the_whole_checkout(repository):
    repository.write({"app.py": "edited too"})
    assert Place(repository.root / "src").is_undoable("git reset --hard")
    assert repository.read("app.py") == "edited too"


def test_no_attribute_filter_or_config_is_obeyed_and_git_is_only_read(repository, home):
    attributes = "*.bin filter=lfs diff=lfs merge=lfs -text\n*.txt text eol=lf ident\n"
    repository.commit({".gitattributes": attributes, "model.bin": "pointer"})
    repository.write({"model.bin": "weights", "notes/a.txt": "$Id: 1 $\r\n", "mine.tmp": "x"})
    repository.write({".git/info/exclude": "*.tmp\n"})
    os.utime(repository.root / ".git/index", (1, 1))  # so that git has to compare contents
    program = f"touch {home}/ran"
    settings = f'[filter "lfs"]\nclean = {program}\nprocess = {program}\nrequired = true\n'
    settings += f"[core]\nfsmonitor = {program}\nautocrlf = true\n"
    repository.write(
        {".git/config": repository.read(".git/config") + settings, home / ".gitconfig": settings}
    )
    before, git_before = repository.contents(), contents_of(repository.root / ".git")
    assert is_promised(repository.run("git reset --hard", really="rm model.bin notes/a.txt"))
    repository.run("./script", really="rm mine.tmp")
    repository.undo()
    repository.undo()
    assert repository.contents() == before
    assert contents_of(repository.root / ".git") == git_before
    assert not (home / "ran").exists()


def test_at_home_only_what_is_named_is_saved(home):
    place = Place(home)
    place.write({"notes/a.txt": "first", ".ssh/id_ed25519": "PRIVATE", "diary.txt": "PRIVATE"})
    assert is_promised(place.run("rm -r notes"))
    place.run("./script", really="true")
    place.undo()
    assert place.read("notes/a.txt") == "first"
    stored = b"".join(path.read_bytes() for path in store_files("**/*") if path.is_file())
    assert b"notes/a.txt" in stored and b"diary.txt" not in stored
    assert place.asks("rm -r .local")


def test_a_store_inside_the_workspace_does_not_save_itself(place, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(place.root / "state"))
    for _ in range(2):
        place.run("./script", really="echo more >> app.py")
    assert [call["files"] for call in place.listed()] == [["app.py"], ["app.py"]]


@pytest.mark.parametrize(
    ("settings", "decision"),
    [
        ({"rules": {"delete": "ask"}}, "ask"),
        ({"ask": ["rm *"]}, "ask"),
        ({"secrets": ["notes"]}, "ask"),
        ({"deny": ["rm *"]}, "block"),
    ],
)
def test_what_config_asks_for_is_not_relaxed(place, settings, decision):
    assert Place(place.root, Permissions(**settings)).run("rm -r notes").decision == decision


def test_a_patch_that_deletes_a_file(place):
    call = place.call(tool="Write", tool_input={"file_path": "app.py", "content": "", "deletes": True})
    assert is_promised(place.before(call))
    place.sh("rm app.py")
    place.after(call)
    place.undo()
    assert place.read("app.py") == "code"


def test_a_dry_run_tells_the_same_and_stores_nothing(repository):
    repository.write({"notes/.hg/requires": ""})
    for command in ("rm app.py", "git reset --hard"):
        assert "tenterhook undo" in repository.cli("check", command).stdout
    assert repository.cli("check", "rm -r notes").stdout.endswith("ask (permissions)\n")
    assert store_files("*") == []


def test_our_own_agent_asks_unless_checkpoints_are_enabled_and_check_says_what_a_client_does(place):
    place.config.write_text("")
    shown = place.cli("check", "rm app.py").stdout
    assert shown.endswith("ask (permissions)\n") and "In a coding client this passes" in shown
    assert "coding client" not in place.cli("check", "rm -r $X").stdout
    assert place.cli("check", "--enable", "checkpoints", "rm app.py").stdout.endswith("pass\n")


def test_the_final_input_is_what_is_saved(repository):
    @hookimpl
    def rewrite_input(event):
        return {"command": "rm -r data"}

    place = Place(repository.root, rewrite_input, Permissions())
    assert is_promised(place.before(place.call("rm app.py")))
    place.sh("rm -r data")
    place.stop()
    place.undo()
    assert place.read("data/only.csv") == "the only copy"


def test_git_is_asked_about_a_discard_once_in_an_event_and_afresh_in_the_next(repository, monkeypatch):
    asked, run = [], Git.run
    monkeypatch.setattr(Git, "run", lambda *words, **more: asked.append(words[1]) or run(*words, **more))
    monkeypatch.setattr(promise, "FRESH_SECONDS", 600)
    assert is_promised(repository.before(repository.call("git reset --hard")))
    assert asked.count("diff-index") == 1
    repository.sh("git add src && echo later > src/main.py")
    assert repository.asks("git reset --hard")


def test_without_git_a_discard_asks_and_says_why(repository, monkeypatch):
    monkeypatch.setenv("PATH", "")
    outcome = repository.before(repository.call("git reset --hard"))
    assert outcome.decision == "ask" and "git could not be run" in outcome.reason


@pytest.mark.parametrize(
    ("command", "named", "destroyed", "exact"),
    [
        ("rm -r notes", "notes", "notes", True),
        ("echo a > app.py; echo b >> run.log", "app.py run.log", "app.py", False),
        ("sed -i s/a/b/ notes/*.txt", "notes/a.txt", "", False),
        ("mv notes/a.txt app.py", "app.py notes/a.txt", "app.py", False),
        ("make && rm -r data", "data", "data", False),
        ("make; rm app.py", "app.py", "app.py", False),
        ("make && git checkout .", "src/main.py", "src/main.py", False),
    ],
)
def test_a_call_names_what_it_changes_and_what_it_destroys(repository, command, named, destroyed, exact):
    event = PreToolUse(tool_name="Bash", tool_input={"command": command}, cwd=repository.root)
    targets = promise.likely_targets(event, str(repository.root), time.monotonic() + 30)
    assert (targets.named, targets.destroyed) == (set(named.split()), set(destroyed.split()))
    assert targets.exact == exact
