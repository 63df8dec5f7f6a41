import pytest

from tenterhook_plugins.proxy.command import _place_fields
from tests.plugins.proxy.support import SERVER, Wire, text_in


@pytest.mark.parametrize("start", ["/", "~", "~/.."])
def test_a_proxy_started_at_or_above_the_home_has_only_the_named_folders_as_its_workspace(home, start):
    for name in ("notes", "drafts"):
        (home / name).mkdir()
    server = [*SERVER, "/", home, home / "notes", "--also=~/drafts"]
    wire = Wire(server=server, cwd=start.replace("~", str(home)))
    paths = ["notes/a.txt", "drafts/a.txt", ".zshrc"]
    replies = [text_in(wire.call("write_file", {"path": str(home / path)})) for path in paths]
    wire.close()
    assert ["outside the workspace" in reply for reply in replies] == [False, False, True]


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("server", []),
        ("server notes", []),
        ("server ./notes/a.txt ./absent ./link-to-home", []),
        ("server --root ./notes ~/code", ["notes", "code"]),
        ("npx -y package ~/notes/", ["notes"]),
        ("node ~/code ~/notes", ["notes"]),
        ("env A=1 python3 -u ~/code ~/notes", ["notes"]),
        ("uv --directory ~/code run server.py --directory ~/notes", ["notes"]),
        ("uv run --with extra --project ~/code server", []),
        ("uvx --from=~/code server ~/notes", ["notes"]),
    ],
)
def test_only_a_folder_that_is_given_to_the_server_itself_is_a_workspace(
    home, monkeypatch, command, expected
):
    for name in ("notes", "code"):
        (home / name).mkdir()
    (home / "link-to-home").symlink_to(home)
    monkeypatch.chdir(home)
    fields = _place_fields(command.split())
    assert fields["metadata"]["workspaces"] == [str(home / name) for name in expected]
    assert not home.is_relative_to(fields["project_dir"])
