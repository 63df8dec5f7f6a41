"""Real builds and pip installs, outside the checkout. These need a package index."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """The working tree as a git repository of its own, so that no build leaves files in ours."""
    copy = tmp_path_factory.mktemp("repository")
    listing = subprocess.check_output(["git", "ls-files", "-coz", "--exclude-standard"], cwd=ROOT, text=True)
    for name in listing.split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Copy"]):
        subprocess.run([*git, *arguments], cwd=copy, check=True)
    return copy


@pytest.fixture(scope="session")
def wheel(repository, tmp_path_factory):
    """Built from the sdist, which checks that too."""
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, "-m", "build", "-q", "--outdir", folder, repository], check=True)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="session")
def new_venv(wheel, tmp_path_factory):
    """Makes a venv with our wheel (or another `source`) and more pip arguments; returns its bin folder."""
    cache = tmp_path_factory.mktemp("pip-cache")

    def make(*pip_arguments, source=wheel):
        folder = tmp_path_factory.mktemp("venv")
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        pip = [folder / "bin/pip", "install", "-q", "--no-compile", "--cache-dir", cache]
        subprocess.run([*pip, source, *pip_arguments], check=True)
        return folder / "bin"

    return make
