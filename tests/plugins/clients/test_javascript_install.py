"""`install`, `uninstall` and `doctor` for the clients that load a JavaScript file."""

import pytest

from tenterhook._process.install import installer_of
from tenterhook.hosts import client_named
from tenterhook_plugins.clients._javascript import JavaScriptInstaller
from tests.support.cli import cli
from tests.support.install import (
    LAUNCHER,
    OWN,
    PI_LOADS,
    PI_SKIPS,
    arrange_pi,
    found,
    only_a_stand_in_client,  # noqa: F401
    problems,
    put,
)

PROJECTS = {"opencode": ".opencode/plugins/tenterhook.js", "pi": ".pi/extensions/tenterhook.js"}
pytestmark = pytest.mark.usefixtures("only_a_stand_in_client")
both = pytest.mark.parametrize("host", OWN)


def commands(host, path):
    return [entry.command for entry in installer_of(client_named(host)).entries(str(path))]


def edit(path, old, new, count=1):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, count))


@both
def test_install_doctor_and_uninstall(host, home):
    neighbour = put((home / OWN[host]).with_name("theirs.js"), "// theirs")
    assert cli("install", host).exit_code == 0
    assert all("--client-pid" in command for command in commands(host, home / OWN[host]))
    assert "Already installed" in cli("install", host).output
    checked = cli("doctor")
    assert checked.exit_code == 0 and "probe was blocked" in checked.output
    assert "Uninstalled" in cli("uninstall", host).output
    assert list(neighbour.parent.iterdir()) == [neighbour]


@both
def test_a_shared_file_names_nothing_on_this_machine(host, project):
    cli("install", host, "--project")
    assert LAUNCHER in (project / PROJECTS[host]).read_text()
    cli("install", host, "--shared")
    assert not any("python" in command for command in commands(host, project / PROJECTS[host]))
    cli("uninstall", host, "--shared")
    assert not (project / PROJECTS[host]).exists()


def test_installing_again_keeps_options_and_flags_however_the_file_was_saved(home):
    cli("install", "pi", "--deadline", "70")
    path = home / OWN["pi"]
    edit(path, "--client-pid=$PPID", "--client-pid=$PPID --enable audit", -1)
    before = commands("pi", path)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    assert not found("pi") and cli("install", "pi").exit_code == 0
    assert commands("pi", path) == before


@both
def test_somebody_elses_file_is_neither_replaced_nor_deleted(host, home):
    path = put(home / OWN[host], "// my own tenterhook hook\n")
    result = cli("install", host)
    assert result.exit_code != 0 and "is not tenterhook's" in result.output
    assert "Not installed" in cli("uninstall", host).output
    assert path.read_text() == "// my own tenterhook hook\n"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("const PROTOCOL = 1;", "const PROTOCOL = 1; // mine"),
        ("// Written", "import 'mine';\n// Written"),
        ('"timeout": 60', '"timeout": 60,'),
        ('"timeout": 60', '"timeout": "60"'),
    ],
)
def test_an_edited_file_is_kept_and_fails_doctor(old, new, home):
    cli("install", "opencode")
    edit(path := home / OWN["opencode"], old, new)
    before = path.read_text()
    for command in ("install", "uninstall"):
        result = cli(command, "opencode")
        assert result.exit_code != 0 and str(path) in result.output and path.read_text() == before
    if "mine" in new:
        assert "changed outside its commands" in problems()


def test_a_command_that_does_more_is_the_persons(home):
    cli("install", "pi")
    edit(path := home / OWN["pi"], " || true", " && backup")
    assert "Left the" in cli("install", "pi", "--deadline", "70").output
    assert cli("uninstall", "pi").exit_code != 0 and "&& backup" in path.read_text()


def test_another_versions_code_is_a_problem_until_install_replaces_it(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(JavaScriptInstaller, "_code", lambda self: "export default () => {};\n")
        cli("install", "pi")
    assert "not this version's" in found("pi")
    assert cli("install", "pi").exit_code == 0 and not found("pi")


def test_doctor_knows_opencodes_switches_and_finds_the_file_from_below(project, monkeypatch):
    cli("install", "opencode", "--project")
    (project / "sub").mkdir()
    monkeypatch.chdir(project / "sub")
    for name in ("OPENCODE_PURE", "OPENCODE_DISABLE_PROJECT_CONFIG"):
        monkeypatch.setenv(name, "false")
        assert name not in found("opencode")
        monkeypatch.setenv(name, "1")
        assert name in found("opencode")


@pytest.mark.parametrize("case", PI_SKIPS | PI_LOADS)
def test_doctor_knows_when_pi_skips_the_file(case, home):
    cli("install", "pi")
    assert (str(arrange_pi(home, case)) in found("pi")) == (case in PI_SKIPS)


def test_doctor_warns_until_pi_trusts_the_project(home, project):
    assert "/trust" in cli("install", "pi", "--project").output and "trust" in found("pi", "warning")
    put(home / ".pi/agent/trust.json", {str(project.parent): True})
    assert not found("pi", "warning")
    put(home / ".pi/agent/trust.json", {str(project.parent): True, str(project): False})
    assert "trust" in found("pi", "warning")


def test_install_with_no_host_finds_them_by_their_folders(home):
    for folder in (".config/opencode", ".pi/agent"):
        (home / folder).mkdir(parents=True)
    output = cli("install").output
    assert "tenterhook install opencode\n" in output and "tenterhook install pi" in output
