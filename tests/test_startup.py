"""Importing the package changes `sys.path` only in the `tenterhook` command."""

import sys

import pytest

from tenterhook._startup import start_if_command


@pytest.mark.parametrize(
    ("command", "argv", "kept"),
    [
        ("python -m tenterhook check", ["-m", "check"], []),
        ("python -B -mtenterhook", ["-m"], []),
        ("python /bin/tenterhook check", ["/bin/tenterhook", "check"], []),
        ("python -m app.cli tenterhook", ["-m", "tenterhook"], [".", "lib"]),
        ("python app.py", ["app.py"], [".", "lib"]),
    ],
)
def test_only_the_command_loses_the_working_directory(command, argv, kept, project, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", ".:lib:/absolute")
    monkeypatch.setattr(sys, "orig_argv", command.split())
    monkeypatch.setattr(sys, "argv", argv)
    monkeypatch.setattr(sys, "path", [str(project), str(project / "lib"), "/absolute"])
    start_if_command()
    assert sys.path == [*(str(project / name) for name in kept), "/absolute"]
