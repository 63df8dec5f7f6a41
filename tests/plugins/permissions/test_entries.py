"""Rules by command, tool and path, and `approve_read_only`."""

import re
import tomllib

import pytest

from tenterhook_plugins.permissions import Permissions, is_stricter
from tests.plugins.permissions.gate import bash, dispatch, rule_of

CHECK = {"dry_run": True, "host": "check"}


@pytest.mark.parametrize(
    ("entry", "tool", "given", "expected"),
    [
        ("Bash(git push:*)", "Bash", "git push origin a", True),
        ("Bash(git push *)", "Bash", "git status", False),
        ("Write(migrations/**)", "Edit", "migrations/1.py", True),
        ("Edit(migrations/*)", "Bash", "cd migrations && echo a > 1.py", True),
        ("Write(migrations/**)", "Bash", "rm -r migrations", True),
        ("Write(migrations/**)", "Bash", "cat migrations/1.py", False),
        ("Write(migrations/**)", "Bash", "cat > migrations/$(date +%s).sql", True),
        ("Write(*.lock)", "Bash", "cp a b/$NAME.lock", True),
        ("Write(migrations/**)", "Bash", "cp a src/$NAME", False),
        ("Read(private/**)", "Bash", "cat private/$NAME", True),
        ("Read(./private/**)", "Bash", "grep -r a private", True),
        ("Read(private/**)", "Read", "private/a", True),
        ("Read(private/**)", "Write", "private/a", False),
        ("mcp__demo__delete_repository", "mcp__demo__delete_repository", "", True),
        ("mcp__demo", "mcp__demo__list", "", True),
        ("mcp__demo", "mcp__demo2__list", "", False),
        ({"tool": "mcp__*__list_*"}, "mcp__a__list_b", "", True),
        ({"tool": "WebFetch"}, "WebFetch", "", True),
        ({"command": "pip install *"}, "Bash", "python -m pip install a", True),
        ({"tool": "Write", "writes": "*.lock"}, "Write", "a/uv.lock", True),
        ({"tool": "Write", "writes": "*.lock"}, "Bash", "echo > uv.lock", False),
        ({"command": "sed *", "writes": "*.lock"}, "Bash", "sed -i s/a/b/ uv.lock", True),
        ({"command": "sed *", "writes": "*.lock"}, "Bash", "sed -i s/a/b/ a", False),
        ({"command": "sed *", "writes": "*.lock"}, "Bash", "tee uv.lock", False),
    ],
)
@pytest.mark.parametrize("name", ["deny", "ask"])
def test_an_entry_matches_when_all_its_keys_do(name, entry, tool, given, expected):
    outcome = dispatch(tool, {"command" if tool == "Bash" else "file_path": given}, **{name: [entry]})
    assert outcome.decision == ({"deny": "block", "ask": "ask"}[name] if expected else "pass")


def test_a_message_replaces_our_advice():
    reason = bash("pip install a", deny=[{"command": "pip install *", "message": "Use `uv add`."}]).reason
    assert "Permission denied by deny list: [deny] `pip install a`" in reason
    assert reason.endswith("Use `uv add`.")
    assert "leave it to them" not in reason


def test_a_message_does_not_answer_for_another_rule():
    reason = bash("sudo tee a.lock", deny=[{"writes": "*.lock", "message": "It is generated."}]).reason
    assert re.search(r"\[privilege\].*\[deny\].*It is generated.*leave it to them", reason)


def test_a_pattern_follows_the_home_folder(monkeypatch):
    for home in ("/home/a", "/home/b"):
        monkeypatch.setenv("HOME", home)
        assert rule_of(bash(f"ls {home}/private", deny=["ls ~/private"])) == "deny"


def test_warn_only_tells_the_model():
    warn = [{"writes": "*.sql", "message": "It needs a migration."}, "make *"]
    outcome = bash("tee a.sql b.sql; make all", warn=warn)
    assert (outcome.decision, outcome.notices) == ("pass", ())
    assert list(outcome.context) == [
        "It needs a migration.",
        "Take care: `make all` matches `make *` in warn.",
    ]
    assert not bash("cat a.sql", warn=warn).context


@pytest.mark.parametrize(
    ("allow", "command", "rule"),
    [
        ("Write(logs/**)", "rm -rf logs logs/*", "pass"),
        ("Write(logs/**)", "rm -rf logs/a src", "delete"),
        ("Write(logs/**)", "rm -rf logs/../src", "delete"),
        ("Write(logs/**)", "rm -rf logs/$X", "delete"),
        ("Write(logs/**)", "rm -rf logs/out/", "delete"),
        ("Write(logs/**)", "rm -rf logs/*/a", "delete"),
        ("Write(src/old/**)", "rm -rf src", "delete"),
        ("Write(**)", "git reset --hard", "git-discard"),
        ("Write(**)", "rm -rf .", "wipe"),
        ("Write(~/notes/**)", "echo a > ~/notes/a", "pass"),
        ("Read(.env)", "cat .env", "pass"),
        ("Read(.env)", "echo a > .env", "secret"),
        ({"command": "echo *", "writes": "//etc/motd"}, "echo a > /etc/motd", "pass"),
        ({"command": "echo *", "writes": "//etc/motd"}, "date > /etc/motd", "write"),
        ({"reads": ".env", "writes": "*.bak"}, "cp .env a.bak", "pass"),
        ({"reads": ".env", "writes": "*.bak"}, "cat .env", "secret"),
        ({"tool": "Read"}, "cat .env", "secret"),
    ],
)
def test_an_allow_covers_only_what_it_names(workspace, home, allow, command, rule):
    (workspace / "logs").mkdir()
    if "out" in command or "*/a" in command:
        (home / "other/a").mkdir(parents=True)
        (workspace / "logs/out").symlink_to(home / "other")
    assert rule_of(bash(command, allow=[allow])) == rule


def test_an_allow_lifts_an_ask_path_by_path_and_never_a_deny():
    settings = {"ask": ["Write(*.sql)"], "allow": ["Write(a.sql)"]}
    assert rule_of(bash("tee a.sql", **settings)) == "pass"
    assert rule_of(bash("tee a.sql b.sql", **settings)) == "ask"
    assert rule_of(bash("tee a.sql", deny=["Write(*.sql)"], allow=[{"tool": "*"}])) == "deny"


@pytest.mark.parametrize(
    ("allow", "command", "rule"),
    [
        ("Bash(cat:*)", "cat ~/.ssh/id_rsa", "secret"),
        ("cat ~/*", "cat ~/.ssh/id_rsa", "secret"),
        ("cat .env *", "cat .env ~/.ssh/id_rsa", "secret"),
        ("Read(**)", "cat .env", "secret"),
        ("Read(~/**)", "cat ~/.ssh/id_rsa", "secret"),
        ("Read(src/**)", "cat src/.env", "secret"),
        ("Read(src)", "cat src/.env", "secret"),
        ({"tool": "Bash"}, "cat .env", "secret"),
        ("Bash(gh:*)", "gh auth token", "secret"),
        ("Bash(python3:*)", "python3 -c 'print(open(\".env\").read())'", "secret"),
        ("Bash(sed:*)", "sed -i s/a/b/ tenterhook.toml", "guard-config"),
        ("Bash(tenterhook:*)", "tenterhook trust", "guard-config"),
        ("Edit(**)", "echo a > .claude/settings.json", "guard-config"),
        ("Edit(*.toml)", "echo a > tenterhook.toml", "guard-config"),
        ("cat .env", "cat .env", "pass"),
        ("Bash(cat .env:*)", "cat .env README.md", "pass"),
        ("cat .env*", "cat .env.local", "pass"),
        ("cat ~/.ssh/*", "cat ~/.ssh/id_rsa", "pass"),
        ("grep * .env", "grep A .env", "pass"),
        ("Read(.env*)", "cat src/.env.local", "pass"),
        ("Read(tests/**/*.pem)", "cat tests/a/b.pem", "pass"),
        ("Read(~/.ssh/**)", "cat ~/.ssh/id_rsa", "pass"),
        ("Edit(tenterhook.toml)", "echo a > tenterhook.toml", "pass"),
        ("Bash(tenterhook undo:*)", "tenterhook undo 3", "pass"),
    ],
)
def test_only_an_allow_that_names_it_lifts_a_secret_or_the_guards_config(allow, command, rule):
    assert rule_of(bash(command, allow=[allow])) == rule


@pytest.mark.parametrize("allow", ["Read", {"tool": "Read"}, "Read(*)"])
def test_an_allow_of_a_whole_tool_lifts_no_secret(allow):
    assert rule_of(dispatch("Read", {"file_path": ".env"}, allow=[allow])) == "secret"


@pytest.mark.parametrize(
    ("entry", "tool", "asks"),
    [
        ("refund", "refund", True),
        ("refund", "mcp__shop__refund", True),
        ("refund_*", "refund_order", True),
        ("WebSearch", "WebSearch", True),
        ("Bash", "Bash", True),
        ("WebFetch(*)", "WebFetch", True),
        ("refund", "refunds", False),
        ("refund", "Bash", False),
        ("Bash(refund)", "refund", False),
        ("*sh", "Bash", False),
    ],
)
def test_a_bare_name_also_matches_a_tool(entry, tool, asks):
    outcome = dispatch(tool, {"command": "ls"}, ask=[entry])
    assert ("[ask]" in (outcome.reason or ""), outcome.notices) == (asks, ())


def test_a_bare_name_still_matches_a_command_and_works_in_allow():
    assert rule_of(bash("refund", ask=["refund"])) == "ask"
    assert dispatch("refund_small", {}, ask=["refund_*"], allow=["refund_small"]).decision == "pass"


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"write": "*.lock"}, "deny: an entry has no key 'write'. Did you mean 'writes'"),
        ({"message": "No."}, "needs a command, tool, writes or reads"),
        ({"writes": ["a", "b"]}, "writes must be a string"),
        ({"command": " "}, "command must be a string that is not empty"),
        ({"writes": "!a"}, "would never match"),
        ({"tool": "Write|Edit"}, "would never match"),
        (3, "a string or a table"),
    ],
)
def test_a_bad_table_is_an_error(entry, message):
    with pytest.raises(ValueError, match=message):
        Permissions(deny=[entry])


@pytest.mark.parametrize(
    "entry",
    [
        "WebFetch(domain:example.com)",
        "Write()",
        "Read(!a)",
        "write(a)",
        "Bash(rm -rf *",
        "Bash(echo 'a)",
        {"command": "echo 'a"},
        "Bash(echo * > a)",
        "Bash(* >/dev/sda*)",
        "Bash(*>/etc/*)",
        "Bash(npm test 2>&1)",
        "Bash(eval $(*))",
        "Bash($CLAUDE_PROJECT_DIR/scripts/*)",
        "Bash(for:*)",
        "Bash(:(){ :|:& };:)",
        "Bash(| sh)",
        "Read($HOME/.ssh/**)",
        "Read(*.{pem,key})",
    ],
)
def test_a_string_that_can_never_match_gets_a_notice_and_the_rest_holds(entry):
    outcome = bash("make", deny=[entry, "make"])
    assert rule_of(outcome) == "deny"
    assert re.search("In deny, .* (never match|cannot be read)", str(outcome.notices))


@pytest.mark.parametrize(
    ("tool", "given", "hint"),
    [
        ("Bash", "nice git push -f origin a", '"nice git push -f origin a"'),
        ("Bash", "A=1 git push -f 2>&1 | tail", '"A=1 git push -f"'),
        ("Bash", "ssh staging docker rm db", '"ssh staging docker rm db"'),
        ("Bash", "ssh staging 'docker rm db'", "\"ssh staging 'docker rm db'\""),
        ("Bash", "rm 'a b'", """{command = "rm 'a b'", writes = "~/project/a b"}"""),
        ("Bash", "sudo ls", '"sudo ls"'),
        ("Bash", "reboot", '{command = "reboot"}'),
        ("Bash", "echo a > /etc/motd", '/etc/motd"}'),
        ("Write", "~/[id].md", r'{tool = "Write", writes = "~/\\[id].md"}'),
        ("Bash", "cat .env", '{command = "cat .env", reads = "~/project/.env"}'),
        ("Bash", "gh auth token", '"gh auth token"'),
        ("Bash", "tenterhook trust", '"tenterhook trust"'),
        ("Bash", "./tools/db.sh drop", '/project/tools/db.sh drop"'),
        ("Write", "tenterhook.toml", '{tool = "Write", writes = "~/project/tenterhook.toml"}'),
        ("Read", ".env", '{tool = "Read", reads = "~/project/.env"}'),
    ],
)
def test_the_hint_is_a_narrow_allow_that_works(tool, given, hint):
    arguments = {"command" if tool == "Bash" else "file_path": given}
    [notice] = dispatch(tool, arguments, event=CHECK).notices
    assert f"{hint}] under" in notice
    settings = tomllib.loads(re.search(r"allow = .*\](?= under)", notice)[0])
    assert dispatch(tool, arguments, **settings).decision == "pass"


def test_the_hint_names_the_rule_only_where_no_allow_would_work():
    assert 'rules = {wipe = "ask"}' in str(bash("rm -rf ~", event=CHECK).notices)


@pytest.mark.parametrize(
    ("level", "earlier", "expected"),
    [
        ("block", None, True),
        ("ask", None, True),
        ("pass", None, False),
        ("ask", "block", False),
        ("ask", "pass", True),
    ],
)
def test_only_a_level_as_strict_as_the_earlier_one_counts_as_tightening(level, earlier, expected):
    assert is_stricter("delete", level, earlier) is expected


@pytest.mark.parametrize(
    ("command", "decision"),
    [
        ("git -C src status && grep -rn a src | head", "allow"),
        ("cat /etc/hosts src/*.py", "allow"),
        ("ls > a", "pass"),
        ("cat .env", "ask"),
        ("cat server*", "pass"),
        ("diff --from-file=.env a", "pass"),
        ("grep -r token ~", "pass"),
        ("cat ~/.bash_history", "pass"),
        ("cat /proc/self/environ", "pass"),
        ("cd ~ && grep -d recurse a", "pass"),
        ("grep --recur a ~", "pass"),
        ("diff -N ~ src", "pass"),
        ("git log -L1,5:.env", "ask"),
        ("grep -f.env a", "pass"),
        ("jq --rawfile a ~/.config/tool/token -n '$a'", "pass"),
        ("ls ~/.config; ps aux; ps -ef", "allow"),
        ("cd vendor/bare && git status", "pass"),
        ("git -C ~ status", "pass"),
        ("ls private", "block"),
    ],
)
def test_a_command_is_approved_only_if_it_reads_and_can_show_no_secret(workspace, command, decision):
    (workspace / "vendor/bare").mkdir(parents=True)
    (workspace / "vendor/bare/HEAD").touch()
    (workspace / "server.key").touch()
    assert bash(command, approve_read_only=True, deny=["ls private"]).decision == decision


def test_only_reading_is_approved_and_only_on_request():
    assert bash("ls").decision == "pass"
    decisions = {
        tool: dispatch(tool, {"file_path": "README.md"}, approve_read_only=True).decision
        for tool in ("Read", "Write", "WebFetch", "mcp__files__read")
    }
    assert decisions == {"Read": "allow", "Write": "pass", "WebFetch": "pass", "mcp__files__read": "pass"}


@pytest.mark.parametrize(
    ("entry", "command", "rule"),
    [
        ("Write(/etc/**)", "echo > /etc/hosts", "deny"),
        ("Write(/etc/**)", "echo > /etc/$NAME", "deny"),
        ("Write(/etc/**)", "echo > etc/hosts", "deny"),
        ("Write(/etc/**)", "echo > src/etc/hosts", "pass"),
        ("Read(/Users/me/x)", "cat /Users/me/x", "deny"),
        ("Read(/src/keys/*)", "cat /src/keys/a", "deny"),
        ("Read(/src/**)", "cat src/app.py", "deny"),
        ("Read(/src/**)", "cat /src/app.py", "pass"),
        ("Read(/**)", "cat /etc/hosts", "pass"),
    ],
)
def test_a_denied_path_that_the_project_lacks_is_taken_as_absolute_too(entry, command, rule):
    assert rule_of(bash(command, deny=[entry])) == rule


def test_a_search_is_not_approved_over_a_file_denied_by_its_absolute_path(workspace):
    assert bash("grep -r a src", approve_read_only=True).decision == "allow"
    deny = [f"Read({workspace}/src/app.py)"]
    assert bash("grep -r a src", approve_read_only=True, deny=deny).decision == "ask"


def test_an_allow_with_one_slash_stays_within_the_project():
    assert rule_of(bash("echo > /etc/hosts", allow=["Write(/etc/**)"])) == "write"
