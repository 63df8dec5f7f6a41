import gc
import itertools
import os
import shutil

import pytest
from hypothesis import HealthCheck, settings

from tenterhook_plugins.checkpoints import service
from tests.plugins.checkpoints.in_process import InProcess

settings.register_profile(
    "quick",
    max_examples=60,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")

KEPT_VARIABLES = ("PATH", "TMPDIR", "GATE_COMMANDS", "OTHER_PYTHON", "PYTEST_")
# What pip needs to reach its index, for the tests that install something.
INDEX_VARIABLES = ("PIP_", "UV_", "SSL_CERT_")
NUMBERS = itertools.count()  # pytest's own numbering lists all the earlier folders each time


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Keep the garbage collector from going through all that collection imports, again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """An empty HOME and a clean environment, so that no test meets the developer's config or keys."""
    folder = tmp_path_factory.mktemp(f"home{next(NUMBERS)}", numbered=False)
    for name in list(os.environ):
        if not name.startswith(KEPT_VARIABLES + INDEX_VARIABLES):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(folder / ".config"))
    monkeypatch.setenv("XDG_CONFIG_DIRS", str(folder / "etc"))
    monkeypatch.setenv("XDG_STATE_HOME", str(folder / ".local/state"))
    monkeypatch.setenv("LANG", "C.UTF-8")
    yield folder
    shutil.rmtree(folder / ".local/state/tenterhook/workers", ignore_errors=True)  # which ends them


@pytest.fixture(autouse=True)
def project(tmp_path_factory, monkeypatch):
    """An empty working directory."""
    folder = tmp_path_factory.mktemp(f"project{next(NUMBERS)}", numbered=False)
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def checkpoints_in_process(monkeypatch):
    """Save files in the test's own process, which is far quicker than starting the child that does it."""
    monkeypatch.setattr(service, "Service", InProcess)


@pytest.fixture
def site(tmp_path_factory, monkeypatch):
    """A folder on sys.path, here and in subprocesses, that stands for site-packages."""
    folder = tmp_path_factory.mktemp("site")
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("PYTHONPATH", str(folder))
    return folder
