from contextlib import ExitStack

import pytest

from tenterhook.testing import ScriptedModel


@pytest.fixture
def serve(monkeypatch, checkpoints_in_process):
    """Point the environment at a scripted model on loopback."""
    with ExitStack() as stack:

        def serve(*replies):
            model = ScriptedModel(replies)
            monkeypatch.setenv("ANTHROPIC_BASE_URL", stack.enter_context(model.serve()))
            monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
            return model

        yield serve


@pytest.fixture
def plugin(project, monkeypatch):
    """Load a local plugin with this source."""

    def plugin(source):
        (project / "mine.py").write_text(f"import os, time\nfrom tenterhook import hookimpl\n{source}")
        (project / "own.toml").write_text('load = ["mine.py"]')
        monkeypatch.setenv("TENTERHOOK_CONFIG", str(project / "own.toml"))

    return plugin
