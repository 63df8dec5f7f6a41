"""What passes because it can be undone, and what must still ask."""

import os

import pytest

from tenterhook import PreToolUse, data_dir, hookimpl
from tenterhook_plugins.checkpoints.workspace import blob_id
from tenterhook_plugins.permissions import Permissions
from tests.plugins.checkpoints.support import (
    COMMIT,
    IDENTITY,
    Place,
    contents_of,
    is_promised,
    store_files,
    stored_bytes,
)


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
    ],
)
def test_it_passes_and_comes_back(repository, command):
    assert repository.is_undoable(command)


def test_the_line_names_the_checkpoint(place):
    assert place.run("rm -r notes").notices == ("Saved first. To take this back: tenterhook undo 1",)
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
        "git checkout main -- src",
        "git restore -s main src",
        "git checkout -- ':!notes'",
        "git stash drop",
        "tenterhook undo --yes",
        "git branch -D main",
    ]
    assert [command for command in unproved if not repository.asks(command)] == []


@pytest.mark.parametrize(
    "setup",
    [
        "echo KEY=1 > notes/deep/.env",
        "git init -q notes/deep",
        "mkfifo notes/pipe",
        "head -c 10000001 /dev/zero > notes/video",
        "git init -q notes/build",
    ],
)
def test_a_folder_with_something_that_cannot_be_saved_asks(place, setup):
    place.run("touch earlier")  # git would miss a repository in a folder that is already saved
    place.sh(setup)
    assert place.asks("rm -r notes")
    assert place.is_undoable("rm app.py")


@pytest.mark.parametrize("name", ["src/build/new.py", "src/build/new/a.py", "src/coverage"])
def test_work_that_only_looks_like_build_output_asks(repository, name):
    repository.commit({"src/build/steps.py": "tracked"})
    repository.write({name: "the only copy"})
    assert repository.asks("rm -r src")
    assert repository.asks("git clean -fd")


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


def test_a_discard_that_brings_a_file_too_large_for_the_undo_to_replace_asks(repository):
    repository.commit({"model": bytes(2000)})
    repository.write({"model": "small"})
    assert Place(repository.root, max_file_megabytes=0.001).asks("git checkout -- model")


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
    repository.write({"local/.env": "KEY=1"})
    assert repository.asks(command)


def test_what_a_discard_leaves_alone_need_not_be_held(repository):
    repository.write({"data/.env": "KEY=1", "data/video": bytes(10_000_001), "new.txt": "new"})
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


def test_a_discard_of_more_than_the_workspace_asks(repository):
    inner = Place(repository.root / "src")
    assert inner.asks("git reset --hard")
    assert inner.is_undoable("git checkout -- main.py")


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
    assert b"PRIVATE" not in stored_bytes()
    assert place.asks("rm -r .local")


def test_a_store_inside_the_workspace_does_not_save_itself(place, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(place.root / "state"))
    for _ in range(2):
        place.run("./script", really="echo more >> app.py")
    assert b"repositoryFormatVersion" not in stored_bytes()
    assert [call["files"] for call in place.listed()] == [["app.py"], ["app.py"]]


@pytest.mark.parametrize(
    ("settings", "decision"),
    [
        ({"rules": {"delete": "ask"}}, "ask"),
        ({"ask": ["rm *"]}, "ask"),
        ({"secrets": ["b.txt"]}, "ask"),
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
    repository.write({"notes/.env": "KEY=1"})
    for command in ("rm app.py", "git reset --hard"):
        assert "tenterhook undo" in repository.cli("check", command).stdout
    assert repository.cli("check", "rm -r notes").stdout.endswith("ask (permissions)\n")
    assert not os.path.exists(os.path.join(data_dir(), "checkpoints"))


def test_the_final_input_is_what_is_saved(repository):
    @hookimpl
    def rewrite_input(event):
        return {"command": "rm -r data"}

    place = Place(repository.root, rewrite_input, Permissions())
    assert is_promised(place.before(place.call("rm app.py")))
    assert b"the only copy" in stored_bytes()


def test_without_git_it_asks_and_says_why(place, monkeypatch):
    monkeypatch.setenv("PATH", "")
    outcome = place.before(place.call("rm app.py"))
    assert outcome.decision == "ask"
    assert outcome.notices == ("No checkpoint was taken: checkpoints need git, which is not on the PATH",)
    rehearsed = place.hooks.dispatch(PreToolUse(**place.call("rm app.py", dry_run=True)))
    assert rehearsed.decision == "ask" and "checkpoints need git" in rehearsed.errors[0]


@pytest.mark.parametrize("damage", ["rm -f {}", "rm -f {0}; touch {0}"])
def test_an_object_that_is_missing_or_empty_is_saved_again(place, damage):
    place.run("touch earlier")
    blob = blob_id(b"code")
    place.sh(damage.format(*store_files(f"objects/{blob[:2]}/{blob[2:]}")))
    assert place.is_undoable("rm app.py")


def test_a_file_that_git_will_not_store_asks(place):
    place.sh("ln -s a.txt notes/.gitmodules")
    assert place.asks("rm -r notes")
