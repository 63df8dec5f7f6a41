"""Runs the checks of `tenterhook doctor`, and prints their findings."""

import json
import platform
import sys
import time
from collections.abc import Iterator

import click
from importlib_metadata import version

from tenterhook._errors import TenterhookError
from tenterhook._process import handover, workers
from tenterhook._process.doctor import check_client, check_launcher, check_plugins
from tenterhook._process.install import text_of
from tenterhook.cli._common import given, given_config, say
from tenterhook.hosts import client_named, client_names
from tenterhook.hosts._find import labelled
from tenterhook.hosts.install import Finding

_COLOURS = {"ok": "green", "warning": "yellow", "problem": "red"}


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print a JSON object.")
def doctor(as_json: bool) -> None:
    """Check that your coding clients are really guarded.

    Puts a harmless call, which must be blocked, to each installed hook command. Also checks config, trust
    and plugins. Exits with 1 if there is a problem.
    """
    versions = {name: version(name) for name in ("tenterhook", "pluggy")}
    versions["python"] = platform.python_version()
    if not as_json:
        say("tenterhook {tenterhook}, pluggy {pluggy}, Python {python}".format_map(versions))
        say(sys.executable)
    rows = []
    for section, title, findings in _sections():
        rows += [{"section": section, "level": level, "text": text} for level, text in findings]
        if findings and not as_json:
            _show(title, findings)
    levels = [row["level"] for row in rows]
    problems, warnings = levels.count("problem"), levels.count("warning")
    if as_json:
        report = {"ok": not problems, "problems": problems, "warnings": warnings, "versions": versions}
        click.echo(json.dumps({**report, "findings": rows}, indent=2))
    elif problems:
        say(f"\n{problems} problem{'' if problems == 1 else 's'}.", "red")
    else:
        say("\nNo problems, but see the warnings." if warnings else "\nAll is well.", "green")
    if problems:
        raise click.exceptions.Exit(1)


def _sections() -> Iterator[tuple[str, str, list[Finding]]]:
    """Yield each section's name in JSON, its title and its findings."""
    yield "config", "Config and plugins", check_plugins(given_config(), given("enable"), given("disable"))
    in_clients: list[Finding] = []
    for name in client_names():
        title, findings = _examine(name)
        in_clients += findings
        yield name, title, findings
    if all(finding.level == "warning" for finding in in_clients):
        names = ", ".join(map(labelled, client_names()))
        advice = f"No client runs tenterhook here. Run `tenterhook install HOST` with one of: {names}."
        yield "clients", "Clients", [Finding("problem", advice)]
    yield "launcher", "Launcher", list(check_launcher())  # after the probes, which let it repair itself
    yield "workers", "Workers", list(_workers())


def _examine(name: str) -> tuple[str, list[Finding]]:
    title = name
    findings: list[Finding] = []
    try:
        client = client_named(name)
        title = labelled(name, client.title)
        findings.extend(check_client(client))
    except (TenterhookError, OSError) as error:
        findings.append(Finding("problem", str(error)))
    return title, findings


def _workers() -> Iterator[Finding]:
    running = workers.running()
    for worker in running:
        yield Finding(
            "info",
            f"process {worker.pid} serves {worker.host} (process {worker.client_pid}) "
            f"in {worker.project_dir}, since {_time(worker.started)}",
        )
    if not running:
        yield Finding("info", "none is running")
    log = handover.log_path()
    if failures := (text_of(log) or "").strip():
        heading = failures.rpartition("\n\n")[2].partition("\n")[0]  # its time, and what failed
        yield Finding("info", f"the last failure: {heading}; see {log}")


def _time(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds))


def _show(title: str, findings: list[Finding]) -> None:
    say(f"\n{title}")
    for level, text in findings:
        label = "" if level == "info" else level
        say(f"  {label:7}  " + text.replace("\n", "\n" + " " * 11), _COLOURS.get(level))
