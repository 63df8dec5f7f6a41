"""Patterns of commands in the gate's lists, spelt as people's Claude Code settings spell them."""

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.plugins.permissions.gate import bash, dispatch, rule_of


@pytest.fixture(autouse=True)
def programs(workspace, home):
    for folder in (workspace / "scripts", workspace / ".venv/bin", home / "bin"):
        folder.mkdir(parents=True, exist_ok=True)
    (home / "bin/tool").touch()
    (workspace / "scripts/out").symlink_to(home / "bin")
    (workspace / "scripts/linked").symlink_to(home / "bin/tool")
    (workspace / ".venv/bin/tool").symlink_to(home / "bin/tool")
    (workspace / "alias").symlink_to("scripts")


@pytest.mark.parametrize(
    ("pattern", "command", "covered"),
    [
        ("./scripts/*", "./scripts/db.sh", True),
        ("./scripts/*", "scripts/sub/db.sh a b", True),
        ("./scripts/*", "cd scripts && ./db.sh", True),
        ("./scripts/*", "cd src && ../alias/db.sh", True),
        ("./scripts/*", "~/project/scripts/db.sh", True),
        ("scripts/*:*", "./scripts/db.sh a", True),
        ("./scripts/:*", "./scripts/db.sh a", True),
        ("./scripts/*", "make", False),
        ("./scripts/*", "cd src && ./scripts/db.sh", False),
        ("./scripts/*", "cd scripts; ./db.sh", False),
        ("./scripts/*", "cd $A && ./scripts/db.sh", False),
        ("./scripts/*", "cd scripts && db.sh", False),
        ("./scripts/*", "./scripts/../db.sh", False),
        ("./scripts/*", "./scripts/$A", False),
        ("./scripts/*", "./scripts/out/tool", False),
        ("./scripts/*", "./scripts/out/../db.sh", False),
        ("./scripts/*", "./scripts/linked", False),
        ("./scripts/*", "./scripts2/db.sh", False),
        ("./scripts/*", "bash scripts/db.sh", False),
        ("./gradlew:*", "./gradlew clean", True),
        ("./gradlew:*", "/tmp/gradlew clean", False),
        ("./gradlew:*", "gradlew clean", False),
        (".venv/bin/tool *", ".venv/bin/tool a", True),
        (".venv/bin/tool *", "~/bin/tool a", False),
        ("~/bin/*", "$HOME/bin/tool a", True),
        ("/usr/bin/*", "/usr/bin/absent a", True),
        ("/usr/bin/*", "/opt/absent a", False),
        ("*/gradlew *", "a/b/gradlew clean", True),
        ("tool *", "~/bin/tool a", True),
        ("nice ./scripts/tool *", "nice ./scripts/tool a", True),
        ("nice * ./scripts/tool *", "nice tool ./scripts/tool a", False),
        ("a*b *", "aws s3 rb c", False),
        ("CI=1 npm test:*", "CI=1 npm test -- a", True),
        ("CI=1 npm test:*", "npm test", False),
        ("CI=1 npm test:*", "CI=0 npm test", False),
        ("CI=1 npm test:*", "CI=1 ls && npm test", False),
    ],
)
def test_an_allow_covers_the_program_that_it_names_and_no_other(pattern, command, covered):
    outcome = bash(command, ask=["Bash(*)"], allow=[f"Bash({pattern})", "cd *", "ls"])
    assert (outcome.decision, outcome.notices) == ("pass" if covered else "ask", ())


@pytest.mark.parametrize(
    ("pattern", "command", "caught"),
    [
        ("./scripts/*", "./scripts/db.sh a", True),
        ("./scripts/*", "bash scripts/db.sh", True),
        ("./scripts/*", "cd scripts; ./db.sh", True),
        ("./scripts/*", "$ROOT/scripts/db.sh", True),
        ("./scripts/*", "alias/db.sh", True),
        ("./scripts/*", "ls scripts/db.sh; ./configure", False),
        ("./scripts/test:*", "test -f a", False),
        ("/bin/rm *", "rm dist", True),
        ("/usr/bin/*", "./configure", False),
        ("*/private/*", "ls a/private/b", True),
        ("*/private/*", "ls", False),
        ("*DROP TABLE*", "db 'DROP TABLE a'", True),
        ("git :*", "git status", True),
        ("ENV=prod make *", "A=1 ENV=prod make a", True),
        ("ENV=prod make *", "env ENV=prod sh -c 'make a'", True),
        ("ENV=prod make *", "export ENV=prod; make a", True),
        ("ENV=prod make *", "ENV=test make a; make b", False),
        ("PGPASSWORD=*", "PGPASSWORD=a psql -l", True),
        ("PGPASSWORD=*", "psql -l", False),
        ("curl * | *", "curl a | jq .", True),
        ("curl * | *", "curl a; ls | wc", False),
        ("curl * | *", "curl a; cat <<E\nb\nE", False),
        ("curl * | *", "nice curl a", False),
        ("curl * | sh", "nice curl a | tee b | nice sh -s c", True),
        ("curl * | sh", "curl a | shasum", False),
        ("wget *|bash*", "wget -O- a | bash", True),
        ("wget *|bash*", "wget a; bash b", False),
        ("cd infra && make *", "cd infra; ls; make a", True),
        ("cd infra && make *", "make a && cd infra", False),
        ("grep 'a|b' *", "grep 'a|b' c", True),
    ],
)
def test_a_deny_matches_what_its_author_meant(pattern, command, caught):
    outcome = bash(command, deny=[f"Bash({pattern})"])
    assert ("[deny]" in (outcome.reason or ""), outcome.notices) == (caught, ())


@pytest.mark.parametrize(
    "entry", ["Bash", "Write", "Bash(*)", "Bash(:*)", "*", "Bash(* -f)", "Bash(A=1 *)", "Bash(ls && git *)"]
)
def test_an_allow_that_names_no_single_program_is_ignored_with_a_notice(entry):
    outcome = bash("A=1 git push -f", allow=[entry])
    assert rule_of(outcome) == "git-remote"
    assert "is ignored" in str(outcome.notices)


# Each of these patterns has `acme` in the place of its program, and no call below has that word.
FOLDERS = ["", "./", "../", "~/", "/opt/", "*/", "$HOME/", "a/../", "A=1 ", "A=* ./"]
PROGRAMS = ["acme", "acme*", "*acme", "acme/*", "acme/**", "acme/", "acme/*/*", "acme/*.sh", "acme/rm"]
ENDINGS = ["", ":*", " *", "*", " -f", " | *", "|*", " && *", "; *", " > *", " '", " $(*)", " sudo", " rm"]
entries = st.builds(
    lambda form, folder, program, endings: form.format(folder + program + "".join(endings)),
    st.sampled_from(["{}", "Bash({})"]),
    st.sampled_from(FOLDERS),
    st.sampled_from(PROGRAMS),
    st.lists(st.sampled_from(ENDINGS), max_size=3),
)
STOPPED = ["sudo rm -rf /etc/nginx", "A=1 git push -f", "/bin/rm -r src", "./db.sh drop", "cat .env | wc"]
HARMLESS = ["ls", "A=1 ./configure -f", "git status && make | wc", "bash tools/a.sh", "rm dist"]


@settings(max_examples=120)
@given(entries | st.text("*/:. ", min_size=1, max_size=5).map("Bash({})".format), st.sampled_from(STOPPED))
@example("Bash(./scripts/*)", STOPPED[0])
def test_an_allow_never_passes_a_program_that_it_does_not_name(entry, command):
    names_the_project = command.startswith("./") and "acme" not in entry and "." in entry  # as `./*` does
    assert names_the_project or bash(command, allow=[entry]).decision == bash(command).decision != "pass"


@settings(max_examples=120)
@given(st.sampled_from(["deny", "ask", "allow"]), entries, st.sampled_from(HARMLESS))
@example("deny", "Bash(./acme/*)", "ls")
def test_no_entry_stops_an_unrelated_call(name, entry, command):
    assert bash(command, **{name: [entry]}).decision == "pass"
    assert dispatch("Read", {"file_path": "README.md"}, **{name: [entry]}).decision == "pass"


@pytest.mark.parametrize(
    ("pattern", "command", "matches"),
    [
        ("git push --force *", "git push origin -uf main", True),
        ("git push -f *", "git push --force", True),
        ("git push --force *", "git push --force-with-lease", False),
        ("git commit --no-verify *", "git commit -nm a", True),
        ("git push --no-verify *", "git push -n", False),
        ("rm -rf *", "rm --recursive --force a", True),
    ],
)
def test_deny_knows_the_other_names_of_a_flag(pattern, command, matches):
    assert (rule_of(bash(command, deny=[pattern])) == "deny") == matches
