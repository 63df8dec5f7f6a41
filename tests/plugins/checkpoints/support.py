"""A scratch workspace in which calls really run."""

import itertools
import json
import os
import stat
import subprocess
import zlib
from contextlib import chdir
from pathlib import Path

from click.testing import CliRunner

from tenterhook import Hooks, PostToolUse, PreToolUse, Stop, data_dir
from tenterhook.cli import main
from tenterhook_plugins.checkpoints import Checkpoints
from tenterhook_plugins.permissions import Permissions

IDENTITY = "git -c user.name=dev -c user.email=dev@example.com -c protocol.file.allow=always"
COMMIT = f"{IDENTITY} commit -qm work"


class Place:
    def __init__(self, root, *plugins, **settings):
        self.root = Path(root)
        self.hooks = Hooks([*(plugins or [Permissions()]), Checkpoints(**settings)])
        self._ids = itertools.count()
        self.config = config = Path(os.environ["XDG_CONFIG_HOME"], "tenterhook/config.toml")
        config.parent.mkdir(parents=True, exist_ok=True)
        lines = [f"{name} = {value}\n" for name, value in settings.items()]
        config.write_text("".join(['enable = ["checkpoints"]\n[plugins.checkpoints]\n', *lines]))

    def write(self, files):
        for name, content in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_bytes(content if isinstance(content, bytes) else content.encode())

    def read(self, name):
        return (self.root / name).read_text()

    def sh(self, command, check=True):
        """What the person does, or a call that the hooks have let through."""
        done = subprocess.run(
            ["bash", "-c", command],
            cwd=self.root,
            env={**os.environ, "GIT_CEILING_DIRECTORIES": str(self.root.parent.parent)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
        assert not (check and done.returncode), done.stderr

    def commit(self, files):
        self.write(files)
        self.sh(f"git init -q -b main && git add -A && {COMMIT}")

    def call(self, command=None, tool="Bash", **fields):
        known = {
            "tool_name": tool,
            "tool_input": {"command": command},
            "tool_use_id": f"call-{next(self._ids)}",
            "session_id": "session",
            "cwd": str(self.root),
            "project_dir": str(self.root),
        }
        return known | fields

    def before(self, call, **options):
        outcome = self.hooks.dispatch(PreToolUse(**call), **options)
        assert not outcome.errors
        return outcome

    def after(self, call, **fields):
        outcome = self.hooks.dispatch(PostToolUse(**call, **fields))
        assert not outcome.errors and not outcome.notices

    def stop(self):
        assert not self.hooks.dispatch(Stop(session_id="session", cwd=str(self.root))).notes

    def run(self, command, really=None):
        """Take a call through the hooks, and run it, or `really` in its name, if they let it."""
        call = self.call(command)
        outcome = self.before(call)
        assert not (really and outcome.blocked), outcome.reason
        if not outcome.blocked:
            self.sh(really or command, check=False)
            self.after(call)
        return outcome

    def cli(self, *arguments, folder="."):
        with chdir(self.root / folder):
            return CliRunner().invoke(main, arguments, catch_exceptions=False)

    def undo(self, *arguments):
        result = self.cli("undo", "--yes", *arguments)
        assert result.exit_code == 0, result.output
        return result.output

    def listed(self):
        return [json.loads(line) for line in self.cli("checkpoints", "--json").stdout.splitlines()]

    def contents(self):
        return contents_of(self.root)

    def is_undoable(self, command):
        """Assert that it passes on the promise, destroys something, and that all of that comes back."""
        before = self.contents()
        assert is_promised(self.run(command))
        assert lost(before, self.contents())
        self.undo()
        assert lost(before, self.contents()) == []
        return True

    def asks(self, command):
        outcome = self.before(self.call(command))
        return outcome.decision == "ask" and not any("undo" in notice for notice in outcome.notices)


def is_promised(outcome):
    return not outcome.blocked and sum("tenterhook undo" in notice for notice in outcome.notices) == 1


def contents_of(root):
    """Each name's mode, with a file's bytes or a link's destination. The root's `.git` is left out."""
    found = {}
    for folder, folders, files in os.walk(root):
        if folder == str(root) and ".git" in folders:
            folders.remove(".git")
        for path in (Path(folder, name) for name in folders + files):
            mode = path.lstat().st_mode
            content = os.readlink(path) if stat.S_ISLNK(mode) else stat.S_ISREG(mode) and path.read_bytes()
            found[str(path.relative_to(root))] = (mode, content)
    return found


def lost(before, after):
    return sorted(name for name in before if after.get(name) != before[name])


def store_files(pattern):
    return sorted(Path(data_dir()).glob(f"checkpoints/*/{pattern}"))


def stored_bytes():
    """All that the stores' objects hold."""
    return b"".join(zlib.decompress(path.read_bytes()) for path in store_files("objects/??/*"))
