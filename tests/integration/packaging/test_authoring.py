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
    return new_venv("mypy", "pytest")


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
    run("pip uninstall -qy tenterhook-acme tenterhook-edit-check tenterhook-chat-approvals")


def test_the_tutorial_works_as_written(shell, project):
    steps = []
    for language, code in code_blocks(ROOT / "docs/writing-a-plugin.md"):
        if language == "python" and not console.saved_as(code):
            continue  # tests/manual runs the examples of testing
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


@pytest.mark.parametrize("name", ["edit-check", "chat-approvals"])
def test_an_example_plugin_installs_and_passes_its_tests(name, shell, project):
    shutil.copytree(ROOT / f"examples/tenterhook-{name}", project, dirs_exist_ok=True)
    shell("tenterhook plugins install .")
    assert " passed" in shell("pytest -q && mypy --strict *.py")
