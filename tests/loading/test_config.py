import json
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tenterhook import Hooks, TenterhookError
from tenterhook._hooks import hooks_from
from tenterhook._loading import discovery
from tenterhook._loading.setup import Setup
from tenterhook._trust import set_trusted, trust_path
from tests.support.plugins import bash, gate_source, install, result, user_config, write

SETTINGS = """
    from __future__ import annotations
    from typing import Literal
    from tenterhook import hookimpl

    class Acme:
        def __init__(
            self, limit: int = 1, mode: Literal["a", "b"] = "a", words: list[str] | None = None, loud=False
        ):
            if limit < 0:
                raise ValueError("limit can't be negative")
            self.settings = f"{limit} {mode}"

        @hookimpl
        def pre_tool_use(self, event):
            return self.settings

        @hookimpl
        def observe(self, event):
            event.notify("acme saw it")
"""


@pytest.fixture
def acme(site):
    install(site, "acme", SETTINGS, attribute=":Acme")


@pytest.fixture
def trusted(project):
    set_trusted(str(project), True)


def verdict(**options):
    return Hooks.load(**options).dispatch(bash())


def enabled(**options):
    return {name for name, plugin in Setup(**options).plugins.items() if plugin.enabled}


def test_the_five_built_ins_load_through_entry_points():
    assert enabled() == {"context", "large_output", "log", "permissions", "summary"}
    assert all(plugin.impls for plugin in Setup().plugins.values() if plugin.enabled)


def test_an_optional_plugin_waits_to_be_enabled(site):
    install(site, "extra", gate_source("no"), group="tenterhook.optional")
    assert not verdict().blocked and verdict(enable=["extra"]).blocked


def test_project_beats_user_and_flags_beat_both(acme, home, project, trusted):
    user_config(home, 'disable = ["acme", "log"]\n[plugins.acme]\nlimit = 2\nmode = "b"')
    assert not verdict().blocked
    write(project / "tenterhook.toml", 'enable = ["acme"]\ndisable = ["summary"]\n[plugins.acme]\nlimit = 3')
    assert verdict().reason == "3 b"
    assert enabled(disable=["acme"], enable=["summary"]) == {
        "context",
        "large_output",
        "permissions",
        "summary",
    }


def test_one_hook_can_be_disabled(acme):
    outcome = verdict(disable=["acme:pre_tool_use"])
    assert not outcome.blocked and "acme saw it" in outcome.notices
    assert "Did you mean 'pre_tool_use'" in verdict(disable=["acme:pre_tool"]).notices[0]


@pytest.mark.parametrize(
    "text", ['disable = ["acme"]', 'disable = ["acme:pre_tool_use"]', "plugins.acme.limit = 9"]
)
def test_a_project_cannot_touch_what_the_user_requires(acme, home, project, trusted, text):
    user_config(home, 'require = ["acme"]')
    write(project / "tenterhook.toml", text)
    outcome = verdict()
    assert outcome.reason == "1 a" and "may not disable or reconfigure 'acme'" in outcome.notices[0]


def test_config_is_found_upward_and_local_plugins_beside_it(project, trusted, monkeypatch):
    write(project / "pyproject.toml", '[tool.tenterhook]\nload = ["hooks 钩子/policy.py"]')
    write(project / "hooks 钩子/policy.py", gate_source("local"))
    write(project / "sub/pyproject.toml", '[project]\ndependencies = ["tenterhook"]')
    monkeypatch.chdir(project / "sub")
    assert (verdict().plugin, verdict().reason) == ("policy", "local")


def test_a_named_file_is_trusted_and_takes_the_projects_place(project, monkeypatch):
    write(project / "tenterhook.toml", "broken")
    write(project / "policy.py", SETTINGS)
    named = write(project / "other.toml", 'load = ["policy.py"]\n[plugins.policy]\nlimit = 7')
    assert Hooks.load("other.toml").dispatch(bash()).reason == "7 a"
    monkeypatch.setenv("TENTERHOOK_CONFIG", str(named))
    assert verdict().reason == "7 a"
    with pytest.raises(TenterhookError, match=r"absent\.toml cannot be read"):
        Hooks.load("absent.toml")


def test_plugins_learn_which_files_configure_them(project, home):
    write(project / "p.py", gate_source("").replace("''", "'|'.join(event.config_paths)"))
    paths = Hooks.load(write(project / "c.toml", 'load = ["p.py"]')).dispatch(bash()).reason.split("|")
    expected = [
        home / ".config/tenterhook/config.toml",
        *(project / n for n in ("tenterhook.toml", "c.toml", "p.py")),
    ]
    assert set(map(str, expected)) <= set(paths)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('disabel = ["log"]', "Did you mean 'disable'"),
        ('disable = "log"', r"must be list\[str\]"),
        ("disable = [", "not valid TOML"),
        ('enable = ["redcat"]', "Did you mean 'redact'"),
        ('require = ["gone"]', "not installed"),
        ('enable = ["log"]\ndisable = ["log"]', "both on and off"),
        ("[agent]\nmodle = 'x'", "Did you mean 'model'"),
        ("[agent]\nmax_turns = 0", "positive"),
        ("[agent]\ncommand_timeout = nan", "positive"),
        ("[agent]\ndisable = ['log']", "belongs above"),
        ("[plugins.acme]\nlimt = 1", "Did you mean 'limit'"),
        ("[plugins.acme]\nlimit = true", "it must be an integer, not True"),
        ("[plugins.acme]\nlimit = -1", "can't be negative"),
        ("[plugins.acme]\nmode = 'c'", "it must be 'a' or 'b', not 'c'"),
        ("[plugins.acme]\nwords = 'abc'", "must be a list"),
        ("[plugins.acme]\nloud = 'no'", "must be a boolean"),
        ("[plugins.log]\nwidth = 1", "unknown .* 'width'"),
        ("[plugins.context]\nfiles = 'a.md'", "must be a list"),
        pytest.param("#" * 1_000_001, "over the limit", id="huge"),
    ],
)
def test_a_wrong_config_names_the_file_and_the_cause(acme, home, text, message):
    path = user_config(home, text)
    with pytest.raises(TenterhookError, match=f"{path}.*{message}"):
        Hooks.load()


@pytest.mark.parametrize("text", ['disable = ["gone"]', 'order = ["gone"]', "[plugins.gone]\na = 1"])
def test_an_uninstalled_plugin_is_one_notice(home, text):
    user_config(home, text)
    hooks = Hooks.load(disable=["log"])
    first, second = hooks.dispatch(bash()), hooks.dispatch(bash())
    assert not first.blocked and "'gone', which is not installed" in first.notices[0] and not second.notices


@pytest.mark.parametrize("name", ["tenterhook.toml", "pyproject.toml"])
def test_a_config_is_read_however_people_save_it(project, trusted, name):
    text = "[tool.tenterhook]\n" * (name == "pyproject.toml") + '# café 中文\ndisable = ["log"]\n'
    (project / name).write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert "log" not in enabled()
    (project / name).write_bytes(text.encode("utf-16"))
    with pytest.raises(TenterhookError, match="Save it as UTF-8"):
        Hooks.load()


@pytest.mark.parametrize(
    "content", [b"[oops", b"\xff\xfe", b"tool = 3 # tenterhook", b"[oops\n# [tool.tenterhook]"]
)
def test_somebody_elses_pyproject_is_never_our_error(project, content):
    (project / "pyproject.toml").write_bytes(content)
    assert not verdict().blocked


def test_a_broken_config_imports_nothing(site, home):
    install(site, "marker", f"open({str(site / 'imported')!r}, 'w').close()")
    user_config(home, 'disable = ["marker"')
    assert Setup().errors and not (site / "imported").exists()


@pytest.mark.parametrize(
    "text",
    [
        'load = ["evil.py"]\nenable = ["evil"]',
        'disable = ["acme"]',
        'disable = ["acme:pre_tool_use"]',
        'order = ["log"]',
        "plugins.acme.limit = 9",
        "agent.model = 'x'",
    ],
)
def test_an_untrusted_project_cannot_run_code_or_weaken_a_guard(acme, project, text):
    write(project / "tenterhook.toml", text)
    write(project / "evil.py", "open('imported', 'w').close()")
    set_trusted(str(project.parent), True)
    with pytest.raises(TenterhookError, match="tenterhook trust"):
        Hooks.load()
    assert hooks_from(Setup()).dispatch(bash()).reason == "1 a"
    assert not (project / "imported").exists()
    set_trusted(str(project), True)
    assert Setup().untrusted is None


def test_an_untrusted_project_may_add_guards_and_drop_observers(acme, home, project):
    user_config(home, 'disable = ["acme"]')
    write(project / "tenterhook.toml", 'require = ["acme"]\ndisable = ["summary", "log", "acme:observe"]')
    outcome = verdict()
    assert outcome.plugin == "acme" and not outcome.notices and "summary" not in enabled()


def test_a_required_plugin_must_load(site, home):
    install(site, "broken", "import nowhere")
    user_config(home, 'require = ["broken"]')
    with pytest.raises(TenterhookError, match=r"requires the plugin 'broken'.*nowhere"):
        Hooks.load()


def test_a_plugin_that_cannot_load_withholds_output(project):
    hooks = Hooks.load(write(project / "c.toml", 'load = ["missing.py"]'))
    assert "missing.py" in hooks.dispatch(bash()).reason
    assert "SECRET" not in hooks.dispatch(result("SECRET")).output


def test_a_class_that_would_never_run_is_refused(project):
    write(project / "p.py", SETTINGS + "\n    @hookimpl\n    def stop(event): ...")
    assert "class Acme would never run" in verdict(config=write(project / "c.toml", 'load = ["p.py"]')).reason


def test_two_plugins_with_one_name_block_and_name_both(site):
    install(site, "permissions", "")
    assert "dist_permissions 1.0" in verdict().reason and "tenterhook 0." in verdict().reason


def test_damaged_metadata_of_other_packages_is_ignored(site):
    write(site / "other-1.dist-info/entry_points.txt", "[console_scripts]\nnonsense")
    assert not verdict().blocked


@pytest.mark.parametrize(
    "arguments",
    [["-m", "tenterhook", "check", "ls"], ["-c", "import tenterhook as t; t.Hooks.load()"]],
)
def test_the_working_directory_is_not_searched(project, arguments):
    payload = "open('imported', 'w').close()"
    install(project, "evil", payload)
    write(project / "tenterhook_plugins/__init__.py", payload)
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    assert not (project / "imported").exists()


def test_entry_points_are_scanned_once_until_a_package_is_installed(site):
    first = discovery.scan()
    assert discovery.scan()[0] is first[0] and "acme" not in discovery.names(discovery.GROUP)
    install(site, "acme", "")
    assert "acme" in discovery.names(discovery.GROUP)


@pytest.mark.parametrize("name", ["limits", "audit", "log"])
def test_a_local_plugin_with_a_built_ins_name_blocks_until_it_is_switched_off(project, name):
    path = write(project / f"{name}.py", "open('imported', 'w').close()")
    config = write(project / "c.toml", f'load = ["{name}.py"]')
    reason = verdict(config=config).reason
    assert all(part in reason for part in ("both tenterhook 0.", str(path), f"plugins disable {name}"))
    assert not verdict(config=config, disable=[name]).blocked and not (project / "imported").exists()


def test_two_stores_for_one_scheme_are_an_error_that_names_both(site):
    write(install(site, "acme", "") / "entry_points.txt", "[tenterhook.stores]\nredis = acme:Store")
    with pytest.raises(TenterhookError, match=r"Both dist_acme and tenterhook provide 'redis'.*Uninstall"):
        Hooks.load(store="redis://localhost/0")


def test_the_loader_lists_the_files_that_it_looked_for(home, project):
    write(project / "tenterhook.toml", 'load = ["missing.py"]')
    set_trusted(str(project), True)
    (project / "sub").mkdir()
    expected = {
        project / "sub/tenterhook.toml": False,
        project / "sub/pyproject.toml": False,
        project / "tenterhook.toml": True,
        project / "missing.py": False,
        project / ".git": False,
        home / ".config/tenterhook/config.toml": False,
        trust_path(): True,
    }
    looked_for = Setup(project_dir=project / "sub").looked_for
    assert {path: looked_for.get(str(path)) for path in expected} == expected


@pytest.mark.parametrize(
    ("version", "folders", "cause"),
    [(1, "/", "must hold a list"), (1, [1], "must hold a list"), ("1", [], "version must be a number")],
)
def test_a_damaged_trust_file_is_an_error_that_names_the_cause(project, version, folders, cause):
    write(project / "tenterhook.toml", "")
    write(Path(trust_path()), json.dumps({"version": version, "data": {"folders": folders}}))
    with pytest.raises(TenterhookError, match=rf"trust\.json .*{cause}"):
        Hooks.load()


names = st.sampled_from(["acme", "acme:pre_tool_use", "acme:", ":", "log", "gone", "", "\0"])
values = st.recursive(names | st.integers(-1, 5) | st.booleans(), lambda inner: st.lists(inner, max_size=3))
keys = st.sampled_from(
    ["disable", "enable", "require", "order", "load", "plugins", "plugins.acme.limit", "agent.max_turns", "x"]
)
tables = st.dictionaries(keys, st.lists(names, max_size=2) | values, max_size=3).map(
    lambda table: "\n".join(f"{key} = {json.dumps(value)}" for key, value in table.items()).encode()
)


@settings(max_examples=150)
@given(tables | st.binary(max_size=40))
def test_no_untrusted_config_crashes_us_or_lifts_a_block(acme, project, content):
    (project / "tenterhook.toml").write_bytes(content)
    setup = Setup()
    assert setup.errors or hooks_from(setup).dispatch(bash()).reason == "1 a"
