"""What `install` asks and says."""

from tests.support.cli import cli
from tests.support.install import FILES
from tests.support.plugins import install, user_config
from tests.support.terminal import exit_code, spawn


def test_install_asks_about_the_clients_found_and_about_nothing_else(home, tmp_path):
    for folder in (".claude", ".codex"):
        (home / folder).mkdir()
    child = spawn("install", PATH=str(tmp_path))
    for question, reply in [("Found Claude Code", "y"), ("Found Codex", "n")]:
        child.expect(question)
        child.sendline(reply)
    child.expect("On by default")
    assert exit_code(child) == 0
    assert (home / FILES["claude-code"]).exists() and not (home / FILES["codex"]).exists()
    assert not (home / ".config/tenterhook/config.toml").exists()


def test_install_says_what_is_on_where_it_is_stored_and_how_to_switch_it_off(home):
    assert cli("install", "claude-code").output.split("\n\n")[-2].splitlines() == [
        "On by default: audit (a log of every call), checkpoints (for `tenterhook undo`), "
        "redact (masks secrets).",
        f"Their data is in {home}/.local/state/tenterhook, where only you can read it.",
        "To switch one off: tenterhook plugins disable NAME",
    ]


def test_install_names_another_packages_default_and_none_that_the_person_switched_off(home, site, project):
    install(site, "acme", "open('imported', 'w').close()", group="tenterhook.workstation")
    user_config(home, 'disable = ["audit", "checkpoints", "redact"]')
    assert "On by default: acme.\n" in cli("install", "claude-code").output
    assert not (project / "imported").exists()
    user_config(home, 'disable = ["acme", "audit", "checkpoints", "redact"]')
    assert "On by default" not in cli("install", "claude-code").output
