"""An author's first minutes, with real installs."""

import os
import re
import shutil
import subprocess

import pytest

from tests.manual import console
from tests.manual.support import ROOT, code_blocks
from tests.support.plugins import write

pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def programs(new_venv):
    return new_venv("mypy", "pipx", "pytest", "uv")


@pytest.fixture
def shell(programs):
    def run(script):
        environment = {**os.environ, "PATH": f"{programs}:{os.environ['PATH']}"}
        done = subprocess.run(
            ["bash", "-ec", script], env=environment, input="", capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    yield run
    run("pip uninstall -qy tenterhook-acme tenterhook-team-policy")


def test_the_tutorial_works_as_written(shell, project):
    steps = []
    for language, code in code_blocks(ROOT / "docs/writing-a-plugin.md"):
        if language == "python":
            steps.append(f"cat > {code.split()[1]} <<'END'\n{code}END\nmypy --strict {code.split()[1]}\n")
        elif language == "console":
            steps += [f"{command}\n" for command, _ in console.steps(code)]
        else:
            steps.append(code)
    output = shell("".join(steps) + "mypy --strict src")
    verdicts = re.findall(r"(?m)^(pass|block)\b", output)
    assert verdicts == ["block", "pass", "block", "block", "pass"]
    assert "Migrations are generated" in output and "3 passed" in output
    assert list(project.glob("tenterhook-acme/dist/*.whl"))


def test_an_authors_mypy_sees_our_types(shell, project):
    source = "import tenterhook as t\n@t.hookimpl\ndef stop(event: t.Stop) -> str:\n    return event.prompt\n"
    write(project / "wrong.py", source)
    assert '"Stop" has no attribute "prompt"' in shell("! mypy --strict wrong.py")


def test_the_team_policy_installs_and_passes_its_tests(shell, project):
    shutil.copytree(ROOT / "examples/tenterhook-team-policy", project, dirs_exist_ok=True)
    output = shell("pip install -q . && pytest -q && mypy --strict *.py && tenterhook check 'git push -f'")
    assert "Force-pushes are not allowed" in output


@pytest.mark.parametrize(
    "install",
    [
        "pipx install {wheel} && pipx inject tenterhook ./tenterhook-acme",
        "uv tool install {wheel} --with ./tenterhook-acme",
    ],
)
def test_a_plugin_can_be_added_to_an_isolated_install(install, shell, wheel):
    shell(f"tenterhook new acme && {install.format(wheel=wheel)}")
    assert "may not match" in shell("~/.local/bin/tenterhook check 'git commit --no-verify'")


def test_the_documented_way_to_add_a_second_plugin_with_uv_keeps_the_first(shell, wheel):
    install = f"uv tool install {wheel} --with ./tenterhook-first"
    shell(f"tenterhook new first && tenterhook new second && {install}")
    assert "tenterhook-first" in shell("uv tool list --show-with")
    plugins = shell(f"{install} --with ./tenterhook-second && ~/.local/bin/tenterhook plugins")
    assert "first" in plugins and "second" in plugins


def test_uv_runs_a_new_packages_tests_with_the_tenterhook_that_made_it(shell, wheel, project):
    assert "3 passed" in shell("tenterhook new acme && cd tenterhook-acme && uv run pytest")
    assert wheel.name in (project / "tenterhook-acme/uv.lock").read_text()


@pytest.mark.parametrize("install", ["pipx install", "uv tool install"])
def test_the_advice_for_a_missing_extra_works_in_an_isolated_install(install, shell, wheel):
    python = "$(dirname $(readlink ~/.local/bin/tenterhook))/python"
    load = f"{python} -c 'import tenterhook_plugins.redis_store; print(1)' 2>&1"
    advice = re.search(r"(?m)run `([^{]*)`$", shell(f"{install} {wheel}; {load} || true"))[1]
    assert advice.split()[0] == install.split()[0]
    assert shell(f"{advice} >&2; {load}") == "1\n"
