"""`tenterhook plugins install` and `uninstall`, wherever a real installer has put tenterhook."""

import json
import os
import shutil
import subprocess

import pytest

from tests.support.plugins import gate_source, user_config, write

pytestmark = pytest.mark.timeout(900)

# The commands that the manual gives.
INSTALL = {"pip": "pip install", "pipx": "pipx install", "uv": "uv tool install"}
UPGRADE = {
    "pip": "pip install --upgrade {}",
    "pipx": "pipx reinstall tenterhook",
    "uv": "uv tool upgrade --reinstall tenterhook",
}


@pytest.fixture(scope="module")
def tools(new_venv):
    return new_venv("pipx", source="uv")


def package(folder, name, source, group="tenterhook", dependencies=()):
    write(folder / name / f"{name}.py", source)
    pyproject = f"""
        build-system = {{ requires = ["flit_core"], build-backend = "flit_core.buildapi" }}
        tool.flit.module.name = "{name}"

        [project]
        name = "{name}-guard"
        version = "1"
        description = "It is built with flit, which takes seconds less than setuptools."
        dependencies = {list(dependencies)}
        entry-points."{group}".{name} = "{name}"
    """
    write(folder / name / "pyproject.toml", pyproject)
    return folder / name


@pytest.mark.parametrize("installer", INSTALL)
def test_plugins_come_and_go_and_outlast_an_upgrade(installer, tools, new_venv, repository, home, project):
    programs = new_venv(source="pip") if installer == "pip" else tools
    path = f"{home}/.local/bin:{programs}:{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "PIP_COMPILE": "0"}  # most modules are never imported

    def run(command, status=0):
        done = subprocess.run(command, shell=True, env=environment, input="", capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    def installed():
        rows = json.loads(subprocess.check_output("tenterhook plugins --json", shell=True, env=environment))
        return {row["name"]: row["enabled"] for row in rows if "-guard" in row["distribution"]}

    clone = shutil.copytree(repository, home / "clone", ignore=shutil.ignore_patterns("build", "*.egg-info"))
    run(f"{INSTALL[installer]} {clone}")
    package(project, "first", gate_source("First."), dependencies=["tenterhook>=0.2"])
    assert "first is on" in run("tenterhook plugins install ./first")
    second = package(project, "second", gate_source("Second."), "tenterhook.optional")
    commit = "git -c user.name=test -c user.email=test@example.com commit -qm First"
    run(f"cd {second} && git init -q && git add . && {commit}")
    assert "plugins enable second" in run(f"tenterhook plugins install git+{second.as_uri()}")

    package(project, "broken", "import absent_library")
    said = run("tenterhook plugins install -e ./broken", status=1)
    assert "absent_library" in said and "tenterhook plugins uninstall broken-guard" in said
    assert "give --yes" in run("tenterhook plugins uninstall broken", status=2)
    run("tenterhook plugins uninstall broken --yes")
    package(project, "later", gate_source("Later."), dependencies=["tenterhook>=99"])
    assert "failed, as it says above" in run("tenterhook plugins install ./later", status=1)
    assert installed() == {"first": True, "second": False}

    version = clone / "core/tenterhook/__init__.py"
    version.write_text(version.read_text().replace('__version__ = "', '__version__ = "1!'))
    run(UPGRADE[installer].format(clone))
    assert "1!" in run("tenterhook --version") and installed() == {"first": True, "second": False}

    config = user_config(home, '# Mine.\nenable = ["second", "limits"]\n')
    run("tenterhook plugins uninstall second --yes")
    assert installed() == {"first": True} and config.read_text() == '# Mine.\nenable = ["limits"]\n'
    assert "First." in run("tenterhook check ls")
