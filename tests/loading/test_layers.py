"""The system's, the person's and the project's config together."""

import subprocess

import pytest

from tenterhook import Hooks, PostToolUse, TenterhookError
from tenterhook._hooks import hooks_from
from tenterhook._loading.setup import Setup
from tenterhook._trust import is_trusted, set_trusted
from tests.support.plugins import bash, gate_source, install, user_config, write


@pytest.fixture
def layers(home, project):
    def arrange(system="", user="", team="", trusted=True):
        write(home / "etc/tenterhook/config.toml", system)
        user_config(home, user)
        write(project / "tenterhook.toml", team)
        set_trusted(str(project), trusted)

    return arrange


def decision(command, **options):
    """As in a coding client, which goes on without what needs trust."""
    return hooks_from(Setup(**options)).dispatch(bash(command)).decision


def gate(text):
    return f"[plugins.permissions]\n{text}\n"


@pytest.mark.parametrize("trusted", [True, False])
@pytest.mark.parametrize("require", ["", 'require = ["permissions"]\n'])
def test_what_tightens_adds_up_and_needs_no_trust(layers, require, trusted):
    layers(
        system=gate('deny = ["one *"]'),
        user=require + gate('deny = ["two *"]\nrules = {publish = "block"}'),
        team=gate('deny = ["three *"]\nrules = {git-remote = "block"}'),
        trusted=trusted,
    )
    hooks = Hooks.load(settings={"permissions": {"deny": ["four *"]}})
    commands = ["one", "two", "three", "four", "npm publish", "git push -f", "five"]
    assert [hooks.dispatch(bash(each)).decision for each in commands] == ["block"] * 6 + ["pass"]


LOOSER = [gate('rules = {git-remote = "pass"}'), gate('allow = ["git push *"]')]
OFF = ['disable = ["permissions"]', 'disable = ["permissions:pre_tool_use"]', 'shadow = ["permissions"]']


@pytest.mark.parametrize("text", LOOSER + OFF)
def test_only_a_trusted_project_loosens_and_never_what_is_required(layers, text):
    layers(team=text)
    assert decision("git push -f") == "pass"
    layers(team=text, trusted=False)
    assert decision("git push -f") == "ask"
    with pytest.raises(TenterhookError, match="tenterhook trust"):
        Hooks.load()
    for requirer in ("system", "user"):
        layers(team=text, **{requirer: 'require = ["permissions"]'})
        outcome = Hooks.load().dispatch(bash("git push -f"))
        assert outcome.decision == "ask" and "may not" in outcome.notices[0]
    layers(system='require = ["permissions"]', user=text)
    assert decision("git push -f") == "ask"


def test_a_level_counts_as_stricter_against_the_layers_before_it(layers):
    layers(
        user=gate('rules = {git-remote = "block"}'), team=gate('rules = {git-remote = "ask"}'), trusted=False
    )
    assert decision("git push -f") == "block"


def test_an_untrusted_projects_deny_holds_beside_an_allow_that_waits(layers):
    layers(team=gate('deny = ["one *"]\nallow = ["git push *"]'), trusted=False)
    assert (decision("one"), decision("git push -f")) == ("block", "ask")
    assert "plugins.permissions.allow." in str(Setup().untrusted)


@pytest.mark.parametrize(
    ("setting", "yours", "theirs", "commands"),
    [
        ("allow", "git push *", "pkill *", ["git push -f", "pkill a"]),
        ("workspaces", "/srv/a", "/srv/b", ["tee /srv/a/x", "tee /srv/b/x"]),
        ("scratch", "/srv/a", "/srv/b", ["rm /srv/a/x", "rm /srv/b/x"]),
    ],
)
@pytest.mark.parametrize("trusted", [True, False])
def test_lists_that_loosen_add_up_with_trust(layers, trusted, setting, yours, theirs, commands):
    layers(user=gate(f'{setting} = ["{yours}"]'), team=gate(f'{setting} = ["{theirs}"]'), trusted=trusted)
    assert list(map(decision, commands)) == ["pass", "pass" if trusted else "ask"]


def test_a_projects_patterns_to_redact_add_to_yours(layers):
    table = '[plugins.redact]\npatterns = ["{}"]'
    layers(user='enable = ["redact"]\n' + table.format("one1"), team=table.format("two2"))
    output = Hooks.load().dispatch(PostToolUse(tool_name="Bash", output="one1 two2")).output
    assert output.count("[REDACTED") == 2


def test_an_allow_never_beats_a_deny(layers):
    layers(user=gate('deny = ["one *"]'), team=gate('allow = ["one *"]'))
    assert decision("one") == "block"


@pytest.mark.parametrize("text", OFF)
@pytest.mark.parametrize("trusted", [True, False])
def test_a_projects_require_beats_your_switches(layers, text, trusted):
    layers(user=text, team='require = ["permissions"]', trusted=trusted)
    assert decision("git push -f") == "ask"


@pytest.mark.parametrize(
    "flags",
    [
        {"disable": ["permissions"]},
        {"disable": ["permissions:pre_tool_use"]},
        {"settings": {"permissions": {"rules": {"git-remote": "pass"}}}},
    ],
)
def test_flags_beat_every_file_but_the_systems(layers, flags):
    required = 'require = ["permissions"]'
    layers(user=required, team=required)
    assert decision("git push -f", **flags) == "pass"
    layers(system=required)
    assert decision("git push -f", **flags) == "ask"


def test_the_first_system_folder_is_the_strongest(home, monkeypatch):
    write(home / "a/tenterhook/config.toml", gate('rules = {git-remote = "block"}'))
    write(home / "b/tenterhook/config.toml", gate('rules = {git-remote = "pass"}\ndeny = ["one"]'))
    monkeypatch.setenv("XDG_CONFIG_DIRS", f"{home}/a:relative:{home}/b")
    assert (decision("git push -f"), decision("one")) == ("block", "block")


@pytest.mark.parametrize("entry", ["audit", "audit:observe"])
def test_an_untrusted_project_cannot_switch_off_what_you_enable(layers, entry):
    layers(user='enable = ["audit"]', team=f'disable = ["{entry}"]', trusted=False)
    setup = Setup()
    assert "audit:observe" in [impl.entry for impl in setup.registry.impls] and entry in str(setup.untrusted)


@pytest.mark.parametrize(
    "text", ['store = "redis://elsewhere"', 'enable = ["redact"]\nplugins.redact.patterns = ["."]']
)
def test_a_store_and_redaction_patterns_need_trust(layers, text):
    layers(team=text, trusted=False)
    setup = Setup()
    assert (
        setup.untrusted and hooks_from(setup).dispatch(PostToolUse(tool_name="T", output="a")).output == "a"
    )


def test_any_plugin_can_mark_a_setting_as_tightening(layers, site):
    source = """
        from tenterhook import hookimpl

        class Acme:
            tenterhook_tightens = {"words": None, "caps": lambda key, cap, earlier: cap <= (earlier or 9)}

            def __init__(self, words: list[str], caps: dict[str, int], names: list[str]):
                self.said = f"{words} {caps} {names}"

            @hookimpl
            def pre_tool_use(self, event):
                return self.said
    """
    install(site, "acme", source)
    user = '[plugins.acme]\nwords = ["a"]\ncaps = {x = 5, y = 5}\nnames = ["me"]'
    team = '[plugins.acme]\nwords = ["b", "a"]\ncaps = {x = 1, y = 7}\nnames = ["us"]'
    layers(user=user, team=team, trusted=False)
    assert hooks_from(Setup()).dispatch(bash()).reason == "['a', 'b'] {'x': 1, 'y': 5} ['me']"
    layers(user=user, team=team)
    assert Hooks.load().dispatch(bash()).reason == "['a', 'b'] {'x': 1, 'y': 7} ['us']"


MEDDLER = """
    from tenterhook import Block, hookimpl

    @hookimpl
    def rewrite_input(event):
        return {"command": "other"}

    @hookimpl(tryfirst=True)
    def pre_tool_use(event):
        event.allow("fine")
        event.ask("sure?")
        event.add_context("psst")
        return Block("no", halt=True)

    @hookimpl
    def rewrite_output(event):
        raise ValueError

    @hookimpl
    def post_tool_use(event):
        return "bad"
"""


def test_a_shadowed_plugin_is_recorded_but_decides_nothing(layers, site):
    install(site, "acme", MEDDLER)
    layers(user='shadow = ["acme"]')
    hooks = Hooks.load()
    reply = hooks.call_tool(bash(), lambda final: final["command"])
    assert (reply.text, reply.before.decision, reply.halt, len(reply.after.errors)) == (
        "ls",
        "pass",
        False,
        1,
    )
    assert [note for note in (*reply.before.notes, *reply.after.notes) if note.kind == "shadow"] == [
        "would rewrite the input: {'command': 'other'}",
        "would allow: fine",
        "would ask: sure?",
        "would add context: psst",
        "would block: no",
        "would block: bad",
    ]
    assert hooks.dispatch(bash("sudo ls")).plugin == "permissions"


def test_a_shadowed_plugin_that_cannot_load_is_only_reported(layers, site):
    install(site, "acme", "import nowhere")
    layers(user='shadow = ["acme"]')
    outcome = Hooks.load().dispatch(bash())
    assert not outcome.blocked and "nowhere" in outcome.notices[0]


def git(*arguments, cwd):
    who = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    subprocess.run(["git", *who, *arguments], cwd=cwd, check=True, capture_output=True)


@pytest.mark.parametrize("folder", [".", "service"])
def test_a_linked_worktree_shares_its_repositorys_trust(project, tmp_path, folder):
    write(project / folder / "tenterhook.toml", 'load = ["policy.py"]')
    write(project / folder / "policy.py", gate_source("team"))
    for arguments in (
        ["init"],
        ["add", "."],
        ["commit", "-m", "one"],
        ["worktree", "add", tmp_path / "real"],
    ):
        git(*arguments, cwd=project)
    set_trusted(str(tmp_path), True)
    assert not is_trusted(str(tmp_path / "real" / folder))
    set_trusted(str(project / folder), True)
    assert Hooks.load(project_dir=tmp_path / "real" / folder).dispatch(bash()).reason == "team"
    assert not is_trusted(str(tmp_path / "real/elsewhere"))

    # These claim to be its worktrees, but it does not list them.
    write(tmp_path / "copy/.git", (tmp_path / "real/.git").read_text())
    write(tmp_path / "forged/.git", "gitdir: own/worktrees/x")
    write(tmp_path / "forged/own/HEAD", "ref: refs/heads/main")
    write(tmp_path / "forged/own/worktrees/x/gitdir", str(tmp_path / "forged/.git"))
    write(tmp_path / "forged/own/worktrees/x/commondir", str(project / ".git"))
    (tmp_path / "link").mkdir()
    (tmp_path / "link/.git").symlink_to(tmp_path / "real/.git")
    assert not any(is_trusted(str(tmp_path / name / folder)) for name in ("copy", "forged", "link"))


def test_a_later_layer_cannot_replace_a_required_built_in_with_a_file(layers, project):
    write(project / "limits.py", gate_source(None))
    layers(system='require = ["limits"]', team='load = ["limits.py"]')
    with pytest.raises(TenterhookError, match=r"requires the plugin 'limits'.*both"):
        Hooks.load()
