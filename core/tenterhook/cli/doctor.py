"""`tenterhook doctor`"""

import json
import os
import platform
import sys
import time
from collections.abc import Iterable, Iterator

import click
from importlib_metadata import version

from tenterhook._errors import TenterhookError, describe, sentence
from tenterhook._process.checkup import Finding, examine
from tenterhook._process.child import Parent, fork
from tenterhook._process.request import DEADLINE_SECONDS
from tenterhook._process.settings import CLIENTS
from tenterhook._storage.files import data_dir, user_config_path
from tenterhook._storage.trust import is_trusted
from tenterhook.cli._common import load_setup, say

_COLOURS = {"ok": "green", "warning": "yellow", "problem": "red"}


@click.command()
def doctor() -> None:
    """Check that your coding clients are really guarded.

    Puts a harmless call, which must be blocked, to each installed hook command. Also checks config, trust
    and plugins. Exits with 1 if there is a problem.
    """
    say(f"tenterhook {version('tenterhook')}, pluggy {version('pluggy')}, Python {platform.python_version()}")
    say(sys.executable)
    findings = _section("Config and plugins", _survey_apart())
    in_clients = [each for client in CLIENTS.values() for each in _section(client.title, examine(client))]
    if all(finding.level == "warning" for finding in in_clients):
        advice = f"No client runs tenterhook here. Run `tenterhook install {'|'.join(CLIENTS)}`."
        in_clients += _section("Clients", [Finding("problem", advice)])
    levels = [finding.level for finding in findings + in_clients]
    if problems := levels.count("problem"):
        say(f"\n{problems} problem{'s' * (problems > 1)}.", "red")
        raise click.exceptions.Exit(1)
    say("\nNo problems, but see the warnings." if "warning" in levels else "\nAll is well.", "green")


def _section(title: str, findings: Iterable[Finding]) -> list[Finding]:
    say(f"\n{title}")
    found: list[Finding] = []
    try:
        found.extend(findings)
    except TenterhookError as error:
        found.append(Finding("problem", str(error)))
    for level, text in found or [Finding("info", "not installed")]:
        label = "" if level == "info" else level
        say(f"  {label:7}  " + text.replace("\n", "\n" + " " * 11), _COLOURS.get(level))
    return found


def _survey_apart() -> list[Finding]:
    """In a child process, since a plugin that exits or hangs as it loads is just what we look for."""
    other = fork()
    if isinstance(other, Parent):
        findings: list[Finding] = []
        try:
            findings.extend(_survey())
        except BaseException as error:
            findings.append(Finding("problem", sentence(describe(error))))
        other.answer(json.dumps(findings).encode())
        os._exit(0)
    other.wait(time.monotonic() + DEADLINE_SECONDS)
    if other.answer is None:
        return [Finding("problem", "A plugin hung, or ended the process, as it was loaded.")]
    return [Finding(*finding) for finding in json.loads(other.answer)]


def _survey() -> Iterator[Finding]:
    setup = load_setup()
    user_file = user_config_path()
    yield Finding("info", f"your config: {user_file}{'' if os.path.exists(user_file) else ' (none)'}")
    yield Finding("info", f"project config: {setup.project_file or 'none'}")
    folder = os.path.dirname(setup.project_file) if setup.project_file else os.getcwd()
    yield Finding("info", f"{folder} is {'' if is_trusted(folder) else 'not '}trusted")
    if setup.untrusted is not None:
        yield Finding("problem", f"{setup.untrusted} Until then, clients go on without them.")
    yield from (Finding("problem", str(error)) for error in setup.errors)
    yield from (Finding("warning", notice) for notice in setup.notices)
    data = data_dir()
    while not os.path.exists(data):
        data = os.path.dirname(data)
    if not (os.path.isdir(data) and os.access(data, os.W_OK)):
        yield Finding("problem", f"{data} is not a writable folder, so plugins can keep no state.")
    for name, plugin in sorted(setup.plugins.items()):
        if plugin.error:
            yield Finding(
                "problem", f"{name} cannot load, and so blocks every call: {sentence(plugin.error)}"
            )
        elif plugin.enabled and not setup.errors:
            yield Finding("ok", f"{name} ({plugin.origin})")
    if off := sorted(name for name, plugin in setup.plugins.items() if not plugin.enabled):
        yield Finding("info", f"off: {', '.join(off)}")
