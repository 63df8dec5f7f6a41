"""`doctor`'s look at config and plugins.

It runs in a process of its own, since a plugin that exits or hangs as it loads is just what we look for.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress

from tenterhook._errors import describe, sentence
from tenterhook._hooks import hooks_from
from tenterhook._loading.setup import Setup
from tenterhook._model.events import PreToolUse
from tenterhook._process import unwritable
from tenterhook._process.handover import DEADLINE_SECONDS
from tenterhook._storage.files import user_config_path
from tenterhook._storage.trust import is_trusted
from tenterhook.hosts.install import Finding


def survey(config: str | None, enable: Sequence[str], disable: Sequence[str]) -> list[Finding]:
    # A file, as a pipe would stay open in whatever a plugin leaves running.
    with tempfile.TemporaryFile() as answer:
        arguments = json.dumps([answer.fileno(), config, enable, disable])
        with suppress(subprocess.TimeoutExpired):
            subprocess.run(
                [sys.executable, "-P", "-m", __name__, arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[answer.fileno()],
                timeout=DEADLINE_SECONDS,
            )
        answer.seek(0)
        if text := answer.readline():
            return [Finding(*finding) for finding in json.loads(text)]
    return [Finding("problem", "A plugin hung, or ended the process, as it was loaded or tried.")]


def _findings(setup: Setup) -> Iterator[Finding]:
    user_file = user_config_path()
    yield Finding("info", f"your config: {user_file}{'' if os.path.exists(user_file) else ' (none)'}")
    yield Finding("info", f"project config: {setup.project_file or 'none'}")
    folder = os.path.dirname(setup.project_file) if setup.project_file else os.getcwd()
    yield Finding("info", f"{folder} is {'' if is_trusted(folder) else 'not '}trusted")
    if setup.untrusted is not None:
        yield Finding("problem", f"{setup.untrusted} Until then, clients go on without them.")
    yield from (Finding("problem", str(error)) for error in setup.errors)
    yield from (Finding("warning", notice) for notice in setup.notices)
    if path := unwritable.obstacle():
        yield Finding("problem", unwritable.warning(path))
    failures = {} if setup.errors else _failures_in_a_dry_run(setup)
    for name, plugin in sorted(setup.plugins.items()):
        if plugin.error:
            yield Finding(
                "problem", f"{name} cannot load, and so blocks every call: {sentence(plugin.error)}"
            )
        elif name in failures:
            yield Finding("problem", failures[name])
        elif plugin.enabled and not setup.errors:
            yield Finding("ok", f"{name} ({plugin.origin})")
    if off := sorted(name for name, plugin in setup.plugins.items() if not plugin.enabled):
        yield Finding("info", f"off: {', '.join(off)}")


def _failures_in_a_dry_run(setup: Setup) -> dict[str, str]:
    """A plugin that loads may still not work. Put to them all a call that would write a file."""
    call = PreToolUse(tool_name="Bash", tool_input={"command": "touch probe"}, host="check", dry_run=True)
    hooks = hooks_from(setup)
    notes = hooks.dispatch(call).notes
    hooks.close()
    return {note.plugin: str(note) for note in notes if note.kind == "error"}


def _answer(descriptor: int, config: str | None, enable: list[str], disable: list[str]) -> None:
    findings: list[Finding] = []
    try:
        findings.extend(_findings(Setup(config, None, enable, disable)))
    except BaseException as error:
        findings.append(Finding("problem", sentence(describe(error))))
    os.write(descriptor, json.dumps(findings).encode() + b"\n")
    os._exit(0)  # without waiting for a plugin's threads


if __name__ == "__main__":
    _answer(*json.loads(sys.argv[1]))
