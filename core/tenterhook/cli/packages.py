"""Runs `tenterhook plugins install` and `uninstall`, in the environment that tenterhook is in."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import Literal
from urllib.parse import unquote, urlencode, urlsplit

import click
import importlib_metadata
import tomlkit
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from tenterhook import TenterhookError, __version__
from tenterhook._errors import suggest
from tenterhook._extras import installer_command, origin_of
from tenterhook._loading import discovery
from tenterhook._process.handover import DEADLINE_SECONDS
from tenterhook.cli._common import can_ask, confirm, load_setup, say, warn
from tenterhook.cli._editing import editing_config
from tenterhook.files import read_text, user_config_path, write_atomically

US = "tenterhook"


@click.command()
@click.argument("spec")
@click.option("--editable", "-e", is_flag=True, help="Run it from its folder, so that edits count at once.")
def install(spec: str, editable: bool) -> None:
    """Install a plugin package where tenterhook is.

    SPEC is its folder, its wheel, its git+URL, or its name on an index.
    """
    is_path = os.path.exists(spec) and (os.sep in spec or spec.startswith(".") or spec.endswith(".whl"))
    named = None if is_path else _requirement(spec)
    if spec.startswith("-") or (named and canonicalize_name(named.name) == US):
        raise click.UsageError(f"{spec!r} is no plugin package.")
    before = _packages()
    _run_installer(
        "install", *(["--editable"] if editable else []), os.path.abspath(spec) if is_path else spec
    )
    after = _packages()
    _update_uv_receipt(add=named)
    changed = [name for name in after if after[name] != before.get(name)]
    if named and canonicalize_name(named.name) in after:
        changed.append(canonicalize_name(named.name))
    if not changed:
        warn("It brought nothing new that tenterhook could load.")
    can_load = [_report(name) for name in dict.fromkeys(changed)]
    if not all(can_load):
        raise click.exceptions.Exit(1)


@click.command()
@click.argument("name")
@click.option("--yes", "-y", is_flag=True, help="Don't ask first.")
def uninstall(name: str, yes: bool) -> None:
    """Remove a plugin's package. NAME is the plugin's or the package's."""
    package = _package_of(name)
    plugins = [point.name for point in _plugins_of(package)]
    setup = load_setup(imports=False)
    for plugin in plugins:
        if layer := setup.switches.required_by(plugin):
            raise TenterhookError(f"{layer.source} requires {plugin!r}. Take it out of `require` first.")
    if not yes:
        if not can_ask():
            raise click.UsageError("There is no terminal to ask in, so give --yes.")
        confirm(f"Remove {package}, with {', '.join(plugins) or 'all that it adds'}?", abort=True)
    _run_installer("uninstall", package)
    _update_uv_receipt(remove=package)
    say(f"Removed {package}." + "".join(f" {plugin} is gone." for plugin in plugins))
    if os.path.exists(user_config_path()) and not setup.errors:
        with editing_config(user_config_path()) as table:  # an absent plugin in `enable` would block
            for entry in [each for each in table.get("enable", []) if each.partition(":")[0] in plugins]:
                table["enable"].remove(entry)
            for plugin in (each for each in plugins if each in table.get("plugins", {})):
                say(f"[plugins.{plugin}] stays in {user_config_path()}. Delete it, or you will get notices.")
    for error in load_setup(imports=False).errors:
        warn(f"{error} Until that is mended, every prompt and call here is blocked.")


def _requirement(spec: str) -> Requirement | None:
    try:
        return Requirement(spec)
    except InvalidRequirement:
        return None


def _packages() -> dict[str, object]:
    """Find the packages that extend tenterhook, each with something that changes if it is reinstalled."""
    found: dict[str, object] = {}
    for point in importlib_metadata.entry_points():
        if point.group.partition(".")[0] == US and point.dist is not None:
            records = [each.locate() for each in point.dist.files or () if each.name == "RECORD"]
            found[canonicalize_name(point.dist.name)] = [os.stat(str(each)).st_ctime_ns for each in records]
    found.pop(US, None)
    return found


def _plugins_of(package: str) -> list[discovery.EntryPoint]:
    return [point for point in discovery.scan() if canonicalize_name(point.distribution) == package]


def _package_of(name: str) -> str:
    packages = _packages()
    if canonicalize_name(name) in packages:
        return canonicalize_name(name)
    owners = [each for each in packages if name in (point.name for point in _plugins_of(each))]
    if len(owners) > 1:
        raise TenterhookError(f"Both {owners[0]} and {owners[1]} provide {name!r}. Name the one to remove.")
    if owners:
        return owners[0]
    if name in load_setup(imports=False).plugins:
        raise TenterhookError(
            f"{name!r} has no package of its own. To switch it off: tenterhook plugins disable {name}"
        )
    known = [point.name for each in packages for point in _plugins_of(each)]
    raise TenterhookError(f"No installed package provides {name!r}. {suggest(name, known)}")


def _run_installer(verb: Literal["install", "uninstall"], *arguments: str) -> None:
    command, environment = installer_command(verb), dict(os.environ)
    if command[0] == "pipx":
        environment["PIPX_HOME"] = str(Path(sys.prefix).parents[1])
        command += ["--force"] if verb == "install" else []  # or it would keep an earlier version
    if shutil.which(command[0]) is None:
        raise TenterhookError(f"{command[0]} installed tenterhook, but it is not on the PATH.")
    with tempfile.TemporaryDirectory() as folder:
        # A plugin that asks for a later tenterhook must not fetch whatever has our name on an index.
        (constraint := Path(folder, "constraint.txt")).write_text(f"{US}=={__version__}\n")
        for variable in ("PIP_CONSTRAINT", "UV_CONSTRAINT"):
            environment[variable] = f"{constraint} {environment.get(variable, '')}".strip()
        # From there, no file of the project's can choose the index or pose as pip.
        done = subprocess.run([*command, *arguments], cwd=folder, env=environment, stdout=sys.stderr.fileno())
    if done.returncode != 0:
        raise TenterhookError(f"`{shlex.join([*command, *arguments])}` failed, as it says above.")


def _report(package: str) -> bool:
    """Say which of a package's plugins are on. Return whether those can all load."""
    say(f"Installed {package} {importlib_metadata.version(package)}.")
    names = [point.name for point in _plugins_of(package)]
    plugins = load_setup(imports=False).plugins
    on = [name for name in names if name in plugins and plugins[name].enabled]
    failures = _failures(names) if names else {}
    for name in names:
        if name in on and name not in failures:
            say(f"{name} is on. To see what it does: tenterhook plugins show {name}", "green")
        elif name in on:
            say(f"{name} cannot load: {failures[name]}.", "red")
            say("It blocks every prompt and call until you mend it, or run one of these:")
            say(f"  tenterhook plugins uninstall {package}\n  tenterhook plugins disable {name}")
        else:
            say(f"{name} is off. To switch it on: tenterhook plugins enable {name}")
            if name in failures:
                say(f"As things stand, it could not load: {failures[name]}.", "yellow")
    return failures.keys().isdisjoint(on)


def _failures(names: list[str]) -> dict[str, str]:
    """Load these plugins in a new process, which sees the new files, and which a plugin may end."""
    command = [sys.executable, "-P", "-m", US, "plugins", "--json", *(f"--enable={name}" for name in names)]
    try:
        done = subprocess.run(command, input="", capture_output=True, text=True, timeout=DEADLINE_SECONDS)
        rows = json.loads(done.stdout)
    except (subprocess.TimeoutExpired, ValueError):
        return dict.fromkeys(names, "a plugin hung, or ended the process")
    return {row["name"]: row["error"] for row in rows if row["name"] in names and row["error"]}


def _update_uv_receipt(*, add: Requirement | None = None, remove: str | None = None) -> None:
    """List the plugin packages in the receipt of `uv tool`, whose upgrade removes whatever is not there.

    `uv tool install --with` would do that too, but it also reinstalls tenterhook, from a source that may
    have changed or gone.
    """
    path = os.path.join(sys.prefix, "uv-receipt.toml")
    if not os.path.exists(path):
        return
    receipt = tomllib.loads(read_text(path))
    listed = {each["name"]: each for each in receipt["tool"]["requirements"] if each["name"] != remove}
    if add is not None:
        name = canonicalize_name(add.name)
        details = {"extras": sorted(add.extras), "specifier": str(add.specifier)}
        listed[name] = {"name": name, **{key: value for key, value in details.items() if value}}
    for package in _packages():
        earlier = listed.get(package, {})
        if source := _uv_source(package):
            earlier = {key: value for key, value in earlier.items() if key == "extras"}
        listed[package] = {"name": package, **earlier, **source}
    receipt["tool"]["requirements"] = list(listed.values())
    write_atomically(path, tomlkit.dumps(receipt).encode())


def _uv_source(package: str) -> dict[str, str]:
    """Say where a package came from, as a receipt does. One from an index has no source."""
    if not (origin := origin_of(package)):
        return {}
    url, inside = origin["url"], {key: origin[key] for key in ("subdirectory",) if key in origin}
    if vcs := origin.get("vcs_info"):
        query = urlencode(
            inside | ({"rev": vcs["requested_revision"]} if "requested_revision" in vcs else {})
        )
        return {"git": f"{url}?{query}" if query else url}
    if not url.startswith("file:"):
        return {"url": url, **inside}
    folder = origin.get("dir_info")
    kind = "path" if folder is None else "editable" if folder.get("editable") else "directory"
    return {kind: unquote(urlsplit(url).path)}
