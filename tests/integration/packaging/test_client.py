"""The example client, installed with pip."""

import shutil
import subprocess
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[3] / "examples/tenterhook-toy"


@pytest.mark.timeout(600)
def test_the_example_client_installs_and_passes_every_scenario(new_venv, project):
    shutil.copytree(EXAMPLE, project, dirs_exist_ok=True)
    programs = new_venv(project, "pytest")
    done = subprocess.run([programs / "pytest", "-q", "tests"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
