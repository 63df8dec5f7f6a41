"""A scratch project, with the gate and checkpoints, in which calls really run."""

import itertools
import json
import os
import stat
import subprocess
from contextlib import chdir
from pathlib import Path

from click.testing import CliRunner

from tenterhook import Hooks, PostToolUse, PreToolUse, Stop, UserPromptSubmit, data_dir
from tenterhook.cli import main
from tenterhook_plugins.checkpoints import Checkpoints
from tenterhook_plugins.permissions import Permissions

IDENTITY = "git -c user.name=dev -c user.email=dev@example.com -c protocol.file.allow=always"
COMMIT = f"{IDENTITY} commit -qm work"
_call_ids = itertools.count()


class Place:
    """A project as Claude Code and the person meet it: through events, and through the commands."""

    def __init__(self, root, *plugins, **settings):
        self.root, self._plugins, self._settings = Path(root), plugins, settings
        self.hooks = self._new_hooks()
        self.config = config = Path(os.environ["XDG_CONFIG_HOME"], "tenterhook/config.toml")
        config.parent.mkdir(parents=True, exist_ok=True)
        lines = [f"{name} = {value}\n" for name, value in settings.items()]
        config.write_text("".join(['enable = ["checkpoints"]\n[plugins.checkpoints]\n', *lines]))

    def restart(self):
        """Replace the plugin, as a new worker would."""
        self.hooks.close()
        self.hooks = self._new_hooks()

    def _new_hooks(self):
        return Hooks([*(self._plugins or [Permissions()]), Checkpoints(**self._settings)])

    def write(self, files):
        for name, content in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_bytes(content if isinstance(content, bytes) else content.encode())

    def read(self, name):
        return (self.root / name).read_text()

    def contents(self):
        return contents_of(self.root)

    def sh(self, command, check=True):
        """Run what the person types, or a call that the hooks have let through."""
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

    def fire(self, kind, **fields):
        """Dispatch an event of this class, and return the outcome."""
        known = {"host": "claude-code", "session_id": "session", "cwd": self.root, "project_dir": self.root}
        outcome = self.hooks.dispatch(kind(**known | fields))
        assert not outcome.errors, outcome.errors
        return outcome

    def prompt(self, text="Go on", **fields):
        return self.fire(UserPromptSubmit, prompt=text, **fields)

    def call(self, command=None, tool="Bash", **fields):
        """Return the fields that a call's events share, for `before` and `after`."""
        known = {"tool_name": tool, "tool_input": {"command": command}}
        return known | {"tool_use_id": f"call-{next(_call_ids)}"} | fields

    def write_call(self, name, content="", **fields):
        given = {"file_path": str(self.root / name), "content": content}
        return self.call(tool="Write", tool_input=given, **fields)

    def before(self, call):
        return self.fire(PreToolUse, **call)

    def after(self, call, **fields):
        return self.fire(PostToolUse, **call | fields)

    def stop(self, **fields):
        return self.fire(Stop, **fields)

    def run(self, command, really=None, **fields):
        """Take a shell call through the hooks, and run it if they let it. Return the outcome before it.

        `really` is done in its name: a function, another command, or a dict of files to write.
        """
        call = self.call(command, **fields)
        outcome = self.before(call)
        assert not (really and outcome.blocked), outcome.reason
        if not outcome.blocked:
            if callable(really):
                really()
            elif isinstance(really, dict):
                self.write(really)
            else:
                self.sh(really or command, check=False)
            self.result = self.after(call)
        return outcome

    def run_write(self, name, content, **fields):
        """Take a call of the tool `Write` through the hooks, and carry it out."""
        call = self.write_call(name, content, **fields)
        outcome = self.before(call)
        assert not outcome.blocked, outcome.reason
        self.write({name: content})
        self.result = self.after(call)
        return outcome

    def cli(self, *arguments, folder="."):
        with chdir(self.root / folder):
            return CliRunner().invoke(main, [str(each) for each in arguments], catch_exceptions=False)

    def undo(self, *arguments):
        result = self.cli("undo", "--yes", *arguments)
        assert result.exit_code == 0, result.output
        return result.output

    def listed(self):
        return [json.loads(line) for line in self.cli("checkpoints", "--json").stdout.splitlines()]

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
        return outcome.decision == "ask" and not any("tenterhook undo" in each for each in outcome.notices)


def is_promised(outcome):
    return not outcome.blocked and sum("tenterhook undo" in notice for notice in outcome.notices) == 1


def contents_of(root):
    """Return each name's mode, with a file's bytes or a link's destination. The root's `.git` is left out."""
    found = {}
    for folder, folders, files in os.walk(root):
        if folder == str(root) and ".git" in folders:
            folders.remove(".git")
        for path in (f"{folder}/{name}" for name in folders + files):
            mode = os.lstat(path).st_mode
            content = (
                os.readlink(path) if stat.S_ISLNK(mode) else stat.S_ISREG(mode) and Path(path).read_bytes()
            )
            found[path.removeprefix(f"{root}/")] = (mode, content)
    return found


def lost(before, after):
    return sorted(name for name in before if after.get(name) != before[name])


def store_files(pattern):
    return sorted(Path(data_dir()).glob(f"checkpoints/*/{pattern}"))
