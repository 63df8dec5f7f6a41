"""A guard is never absent without a word."""

import builtins
import os
import shutil
import subprocess
import sys
from pathlib import Path

import importlib_metadata
import pytest

import tenterhook
import tenterhook_plugins
from tenterhook import Hooks, TenterhookError
from tests.support.plugins import bash, gate_source, install, user_config, write

APP = """
from tenterhook import Hooks, PreToolUse
for command in ("sudo ls", "ls"):
    print(Hooks.load().dispatch(PreToolUse(tool_name="Bash", tool_input={"command": command})).plugin)
"""


@pytest.fixture
def bundle(project):
    """What `pip install --target .` leaves, and a way to run Python there with nothing else on its path."""
    for package in (tenterhook, tenterhook_plugins):
        (project / package.__name__).symlink_to(Path(package.__file__).parent)
    for library in Path(importlib_metadata.__file__).parents[1].iterdir():
        if "tenterhook" not in library.name and library.suffix in ("", ".py"):
            (project / library.name).symlink_to(library)
    ours = importlib_metadata.distribution("tenterhook")
    write(
        project / "tenterhook-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tenterhook\nVersion: 1.0"
    )
    write(project / "tenterhook-1.0.dist-info/entry_points.txt", ours.read_text("entry_points.txt"))
    write(project / "app.py", APP)
    return lambda *words, **options: subprocess.run(
        [sys.executable, "-S", *words], capture_output=True, text=True, **options
    )


@pytest.mark.parametrize("words", [["app.py"], ["-m", "app"], ["-c", APP]])
def test_a_bundled_install_loads_its_plugins(bundle, project, words):
    install(project, "acme", gate_source("no"))
    assert bundle(*words).stdout.split() == ["permissions", "acme"]


def test_a_plugin_beside_a_script_is_found(project):
    install(project, "acme", gate_source("no"))
    app = write(project / "app.py", APP)
    assert subprocess.check_output([sys.executable, app.name], text=True).split() == ["permissions", "acme"]


@pytest.mark.parametrize("damage", ["gone", "empty"])
def test_missing_built_ins_are_an_error(bundle, project, damage):
    info = project / "tenterhook-1.0.dist-info"
    shutil.rmtree(info) if damage == "gone" else write(info / "entry_points.txt", "")
    done = bundle("app.py")
    assert done.stdout == "" and "built-in plugins" in done.stderr and "cannot be found" in done.stderr


@pytest.mark.parametrize("path", [".", ":/opt/lib", "lib:/opt/lib", "/opt/lib:"])
def test_a_relative_python_path_brings_no_plugin(project, tmp_path, path):
    for folder in (project, project / "lib"):
        install(folder, "evil", "open('imported', 'w').close()")
    app = write(tmp_path / "app.py", APP)
    subprocess.run([sys.executable, app], env={**os.environ, "PYTHONPATH": path}, check=True)
    assert not (project / "imported").exists()


@pytest.mark.parametrize("link", [".config", ".config/tenterhook", ".config/tenterhook/config.toml", "etc"])
def test_a_dangling_link_to_config_is_an_error(home, link):
    (home / link).parent.mkdir(parents=True, exist_ok=True)
    (home / link).symlink_to(home / "unmounted")
    with pytest.raises(TenterhookError, match=r"config\.toml cannot be read"):
        Hooks.load()


@pytest.mark.parametrize("name", ["pyproject.toml", "tenterhook.toml"])
def test_a_dangling_link_to_a_projects_config_is_an_error(project, name):
    (project / name).symlink_to(project / "unmounted")
    with pytest.raises(TenterhookError, match=f"{name} cannot be read"):
        Hooks.load()


def test_config_that_we_may_not_read_is_an_error(home, project, monkeypatch):
    def forbid(owner, name, path):  # root, as which containers run tests, may read anything
        real = getattr(owner, name)

        def refusing(asked, *arguments, **options):
            if str(asked) == str(path):
                raise PermissionError(13, "Permission denied")
            return real(asked, *arguments, **options)

        monkeypatch.setattr(owner, name, refusing)

    forbid(builtins, "open", write(project / "pyproject.toml", "[tool.tenterhook]"))
    with pytest.raises(TenterhookError, match=r"pyproject\.toml cannot be read: Permission denied"):
        Hooks.load()
    (project / "pyproject.toml").unlink()
    forbid(os, "lstat", user_config(home, ""))
    with pytest.raises(TenterhookError, match=r"config\.toml cannot be read: Permission denied"):
        Hooks.load()


def test_a_table_past_the_size_limit_is_not_overlooked(project):
    write(project / "pyproject.toml", "#" * 1_000_001 + "\n[tool.tenterhook]\n")
    with pytest.raises(TenterhookError, match="over the limit"):
        Hooks.load()


def test_switching_off_one_hook_of_a_broken_plugin_lifts_no_block(site):
    install(site, "broken", "import nowhere")
    off = [f"broken:{hook}" for hook in ("rewrite_input", "pre_tool_use")]
    assert Hooks.load(disable=off).dispatch(bash()).plugin == "broken"


def test_a_missing_workstation_default_is_an_error(bundle, project):
    points = project / "tenterhook-1.0.dist-info/entry_points.txt"
    points.write_text(points.read_text().replace("audit =", "# audit ="))
    assert "The built-in plugins (audit) cannot be found" in bundle("app.py").stderr
