"""Installs, answers and checks the mod through which Claude Code replaces what its settings hooks cannot.

_claude_mod.js is the mod's code. It sends a payload to our settings entry's own command, and only the
rewrites run. If a settings hook then sends the same event, only the other hooks do. An @file or a
!command has no second event, so the observers run at once.
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from importlib.resources import files
from pathlib import Path

from tenterhook import Event, Hooks, Note, PostToolUse, PostToolUseFailure, TenterhookError, UserPromptSubmit
from tenterhook.files import read_text
from tenterhook.hosts import Answer, Client
from tenterhook.hosts.install import Finding

from ._common import Json

MOD_FOLDER = "skills/tenterhook"  # beside the settings file. The client loads it from there unasked
MOD_ID = "tenterhook@skills-dir"
MOD_TEXT = "tenterhook_mod"  # in a payload from the mod, the text that it can still replace
WITHOUT_MOD = "nothing can mask a failed call's output, an @file or the output of a !command"
OFFLINE = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_AUTOUPDATER": "1"}

_MANIFEST = ".claude-plugin/plugin.json"
_MARK = "Written by `tenterhook install`"
_IN_PLACE_OF_A_FILE = "as tenterhook's plugins left them"  # only where the mod sees no attachments
_MAX_SCREENINGS = 100  # that a session remembers
_PROBE_SECONDS = 60
_PROBE_PLUGIN = """\
from tenterhook import hookimpl

@hookimpl
def rewrite_output(event):
    return event.output.replace("-as-printed", "-as-screened")
"""


class Mod:
    """The mod that belongs to one settings file."""

    def __init__(self, settings_path: str | Path) -> None:
        self.folder = Path(settings_path).parent / MOD_FOLDER

    def is_installed(self) -> bool:
        return _MARK in (_text(self.folder / _MANIFEST) or "")

    def is_current(self) -> bool:
        return all(_text(Path(path)) == text for path, text in self._files().items())

    def write(self) -> dict[str, str | None]:
        """Return the changes that install or upgrade it."""
        if os.path.lexists(self.folder / _MANIFEST) and not self.is_installed():
            raise TenterhookError(f"The plugin in {self.folder} is not ours. Move it, and install again.")
        return {**self._files()}

    def remove(self) -> dict[str, str | None]:
        """Return the changes that remove it. Any other file in its folder stays."""
        return dict.fromkeys(self._files()) if self.is_installed() else {}

    def _files(self) -> dict[str, str]:
        manifest = {
            "name": "tenterhook",
            "version": "1.0.0",
            "description": f"Screens what settings hooks cannot replace. {_MARK}.",
            "author": {"name": "tenterhook"},
        }
        texts = {
            _MANIFEST: json.dumps(manifest, indent=2) + "\n",
            "hooks/hooks.json": '{"modules": ["./register.js"]}\n',
            "hooks/register.js": (files(__package__) / "_claude_mod.js").read_text(encoding="utf-8"),
        }
        return {str(self.folder / name): text for name, text in texts.items()}


def _text(path: Path) -> str | None:
    return read_text(str(path)).replace("\r\n", "\n") if path.is_file() else None


# Its requests


def mod_reply(answer: Answer) -> Json:
    """Give the mod its new text. A failure or a prompt goes on to a settings hook, which says the rest."""
    if answer.outcome.blocked:  # a prompt, which that hook will reject
        return {"screened": True}
    message = answer.message if isinstance(answer.event, PostToolUse) else None
    return {"screened": True, "text": answer.new_output or answer.outcome.prompt, "message": message}


def record_screening(client: Client, hooks: Hooks, event: Event, notes: Iterable[Note]) -> None:
    """Remember that an event has been rewritten, and what the plugins said about it."""
    if key := _screening_key(event):
        said = [[str(note), note.kind, note.plugin] for note in notes]
        with client.memory(hooks, event) as memory:
            recent = memory.setdefault("screened", {})
            recent[key] = [*recent.pop(key, ()), *said]
            for old in list(recent)[:-_MAX_SCREENINGS]:
                del recent[old]


def take_screening(client: Client, hooks: Hooks, event: Event) -> list[Note] | None:
    """Return what the plugins said as they rewrote this event, or None if the mod has not sent it."""
    if not (key := _screening_key(event)):
        return None
    with client.memory(hooks, event) as memory:
        if (said := memory.get("screened", {}).get(key)) is None:
            return None
        memory["screened"][key] = []  # the key stays, for an entry with other plugins
    return [Note(*each) for each in said]


def _screening_key(event: Event) -> str:
    """Name an event that a settings hook sends too. A prompt has no id yet, so it goes by its final text."""
    if isinstance(event, UserPromptSubmit):
        return Client.fingerprint(event.prompt.strip())
    return event.tool_use_id if isinstance(event, PostToolUseFailure) else ""


# The proof for `doctor`


def probe_mod() -> Iterator[Finding]:
    """Have Claude Code run the mod on a failed call and an @file, and see what a scripted model is sent.

    It runs in an empty home, so none of the person's hooks, servers or credentials take part.
    """
    if (program := shutil.which("claude")) is None:
        return
    from tenterhook.testing import ScriptedModel  # the worker has no use for it

    model = ScriptedModel([{"tool": "Bash", "input": {"command": "cat failure.txt; false"}}], strict=False)
    arguments = ["-p", "Look at @file.txt", "--allowedTools", "Bash(cat failure.txt),Bash(false)"]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home, model.serve() as url:
        _arrange_probe(Path(home))
        provider = {
            "ANTHROPIC_API_KEY": "scripted",
            "ANTHROPIC_BASE_URL": url,
            "CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST": "1",  # or managed settings could name a real one
        }
        kept = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
        try:
            subprocess.run(
                [program, *arguments, "--permission-mode", "default", "--no-session-persistence"],
                cwd=os.path.join(home, "project"),
                env={**kept, **provider, **OFFLINE, "HOME": home, "TMPDIR": home},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_PROBE_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            yield Finding("warning", f"The mod could not be tried: {type(error).__name__} from {program}.")
            return
    sent = json.dumps(model.requests)
    if "-as-printed" in sent:
        cause = "This version of Claude Code, or its managed settings, may allow no mods."
        yield Finding("warning", f"The mod did not run, so {WITHOUT_MOD}. {cause}")
    elif "failure-as-screened" in sent and "file-as-screened" in sent:
        yield Finding("ok", "the mod is live: it rewrote a failed call's output and an @file")
        if _IN_PLACE_OF_A_FILE in sent:
            yield Finding(
                "warning",
                "Under managed settings, Claude Code hides some texts from the mod: the output of a "
                "!command, and a file that it sends again after a change.",
            )
    else:
        yield Finding("info", f"the mod could not be tried: {program} did not follow a scripted model")


def _arrange_probe(home: Path) -> None:
    """Give a home the mod, the entries that it looks for, and a plugin that marks what it screens."""
    launcher, settings = home / ".local/share/tenterhook/hook", home / ".claude/settings.json"
    entry = [{"hooks": [{"type": "command", "command": shlex.join(["/bin/sh", str(launcher)])}]}]
    events = ("SessionStart", "PostToolUse", "PostToolUseFailure", "SessionEnd")  # the last ends the worker
    contents = {
        **{Path(path): text for path, text in Mod(settings).write().items()},
        launcher: f"exec {shlex.quote(sys.executable)} -P -m tenterhook hook --host claude-code\n",
        settings: json.dumps({"hooks": dict.fromkeys(events, entry)}),
        home / ".config/tenterhook/config.toml": 'load = ["probe.py"]\n',
        home / ".config/tenterhook/probe.py": _PROBE_PLUGIN,
        home / "project/file.txt": "file-as-printed\n",
        home / "project/failure.txt": "failure-as-printed\n",
    }
    for path, text in contents.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text or "", encoding="utf-8")
