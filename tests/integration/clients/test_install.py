"""What `doctor` says, beside what the real client then does."""

import json

import pytest

from tests.integration.clients.install_support import AsAPerson, codex_hooks, git, only, trust_codex_hooks
from tests.support.install import FILES, put, released

pytestmark = pytest.mark.timeout(600)


@pytest.fixture
def person(client, home):
    put(home / ".config/tenterhook/config.toml", '[plugins.permissions]\ndeny = ["touch *"]')
    return AsAPerson(client)


def test_the_released_install_guards_and_so_does_its_upgrade(person, client, home):
    put(home / FILES[client.host], released(client.host))
    person.trust()
    assert person.is_guarded() and "all of these events" in person.doctor(1)
    client.install()
    person.trust()
    assert person.is_guarded() and person.is_well()


@only("gemini")
def test_gemini_in_a_folder_that_is_not_trusted(person, client, home, project):
    put(home / ".config/tenterhook/config.toml", '[plugins.permissions]\ndeny = ["Read(notes)"]')
    read = {"tool": "read_file", "input": {"file_path": str(put(project / "notes", "The plan."))}}
    person.trust(level="DO_NOT_TRUST")
    old = put(home / FILES["gemini"], released("gemini"))
    assert "The plan." in person.chat_in_gemini(read) and "trust this folder" in person.doctor(1)
    put(old, "// mine\n" + old.read_text())
    client.install()
    assert old.read_text().startswith("// mine\n") and person.is_well()
    old.unlink()  # the driver reads it as plain JSON
    assert "deny list" in person.chat_in_gemini(read)


@only("gemini")
def test_gemini_with_the_extension_disabled(person, client):
    client.install()
    person.trust()
    person.command("extensions", "disable", "tenterhook", "--scope", "workspace")
    assert not person.is_guarded() and "switched off here" in person.doctor(1)


@only("claude-code")
def test_an_older_install_misses_a_skills_inline_command(person, client, home, project):
    skill = "---\ndescription: Marks\nallowed-tools: Bash\n---\nResult: !`touch ran`\n"
    put(project / ".claude/skills/mark/SKILL.md", skill)
    put(home / FILES["claude-code"], released("claude-code"))
    client.run([], prompt="/mark")
    assert (project / "ran").exists() and "PreSkillShellCommand" in person.doctor(1)
    (project / "ran").unlink()
    client.install()
    client.run([], prompt="/mark")
    assert not (project / "ran").exists()


@only("claude-code")
@pytest.mark.parametrize("variable", ["CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE"])
def test_a_variable_that_switches_claude_codes_hooks_off(person, client, variable):
    client.install()
    client.environment[variable] = "1"
    assert not person.is_guarded() and f"{variable} is set" in person.doctor(1)


@only("claude-code")
@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ({"env": {"CLAUDE_CODE_SIMPLE": "1"}}, "CLAUDE_CODE_SIMPLE is set"),
        ({"permissions": {"defaultMode": "typo"}}, "permissions.defaultMode"),
        ({"permissions": {"allow": ["Bash(("]}, "unknown": 1}, None),
    ],
)
def test_another_setting_that_costs_claude_code_its_hooks(person, client, home, more, expected):
    client.install()
    put(path := home / FILES["claude-code"], json.loads(path.read_text()) | more)
    assert person.is_guarded() == (expected is None)
    assert expected in person.doctor(1) if expected else person.is_well()


@only("codex")
def test_codex_skips_a_hook_that_changed_since_it_was_trusted(person, client):
    client.install()
    trust_codex_hooks(client)
    client.install()
    assert person.is_guarded() and person.is_well()
    client.install("--deadline", "30")
    assert not person.is_guarded() and "changed since you trusted them" in person.doctor(1)


@only("codex")
def test_codexs_hash_of_an_edited_entry(person, client, home):
    client.install()
    document = json.loads((path := home / FILES["codex"]).read_text())
    for [group] in document["hooks"].values():
        group["matcher"] = "*"
        group["hooks"][0].update(statusMessage="Prüfung…", unknown=1)
    put(path, document)
    trust_codex_hooks(client)
    assert person.is_well()


@only("codex")
def test_the_persons_other_codex_hooks_stay_trusted(client, home):
    document = json.loads(released("codex"))
    document["hooks"]["PreToolUse"].append({"hooks": [{"type": "command", "command": "true"}]})
    put(home / FILES["codex"], document)
    trust_codex_hooks(client)
    for command in ("install", "uninstall"):
        client.tenterhook(command, "codex")
        assert [hook["trustStatus"] for hook in codex_hooks(client) if hook["command"] == "true"] == [
            "trusted"
        ]


@only("codex")
@pytest.mark.parametrize(
    "flaw", [('{\n  "hooks"', '\ufeff{"hooks"'), ('{\n  "hooks"', '{"mine": 1, "hooks"')]
)
def test_a_file_that_codex_drops(person, client, home, flaw):
    client.install()
    put(path := home / FILES["codex"], path.read_text().replace(*flaw, 1))
    assert not codex_hooks(client) and "drops every hook" in person.doctor(1)


@only("codex")
def test_codex_in_a_linked_worktree(person, client, project, tmp_path):
    git(project, "init")
    git(project, "commit", "--allow-empty", "-m", "First")
    git(project, "worktree", "add", tmp_path / "linked")
    client.project = tmp_path / "linked"
    client.install("--project")
    assert "trust this project" in person.doctor(0)
    person.trust(project)
    assert person.is_guarded() and person.is_well()
