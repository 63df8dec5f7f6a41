"""Writes starting points from templates: `tenterhook init` for a project, and `new` for a package."""

import json
import re
from pathlib import Path
from string import Template

import click

from tenterhook import TenterhookError
from tenterhook._extras import origin_of
from tenterhook._loading import discovery
from tenterhook._loading.config import find_project_file
from tenterhook.cli._common import say, warn

_RESERVED = ("plugins", "tenterhook")  # our own package of built-ins, and the kernel's name in verdicts


@click.command()
def init() -> None:
    """Give this project a commented config and a local plugin."""
    existing = find_project_file(".")
    if existing and Path(existing).parent == Path.cwd():
        raise TenterhookError(f"This project already has its config in {existing}, so nothing was written.")
    _write_templates("project", Path())
    if existing:
        warn(f"In this folder, the new config takes the place of {existing}.")
    say("\nA local plugin runs only in a trusted folder. Next:")
    say("  tenterhook trust\n  tenterhook check 'git commit --no-verify'")


@click.command()
@click.argument("name")
def new(name: str) -> None:
    """Start a plugin package, with tests, in tenterhook-NAME/."""
    name = re.sub(r"^tenterhook[-_]", "", name.lower())
    if not re.fullmatch(r"[a-z0-9]+([-_][a-z0-9]+)*", name):
        raise click.UsageError(f"{name!r} can't name a package. Use ASCII letters, digits and hyphens.")
    built_in = [point.name for point in discovery.scan() if point.distribution == "tenterhook"]
    if name in (*_RESERVED, *built_in):
        raise click.UsageError(f"The name {name!r} is tenterhook's own. Choose another.")
    folder = f"tenterhook-{name}"
    source = _own_source()
    dev = json.dumps(["pytest", f"tenterhook @ {source}"] if source else ["pytest"])
    _write_templates(
        "plugin", Path(folder), name=name, package=folder.replace("-", "_"), dev_requirements=dev
    )
    say("\nNext, in the environment that has tenterhook:")
    say(f"  cd {folder}\n  pip install -e '.[test]'\n  pytest")
    if source:
        say(f"Or, in an environment of the package's own:\n  cd {folder}\n  uv run pytest")


def _own_source() -> str | None:
    """Return the URL that tenterhook was installed from, if the installer recorded one."""
    origin = origin_of("tenterhook")
    if vcs := origin.get("vcs_info"):
        return f"{vcs['vcs']}+{origin['url']}@{vcs['commit_id']}"
    return str(origin["url"]) if origin else None


def _write_templates(kind: str, target: Path, **values: str) -> None:
    """Fill in `templates/KIND` under `target`, or write nothing if any of its files is there already."""
    source = Path(__file__).with_name("templates") / kind
    files = {}
    for template in sorted(source.rglob("*.tmpl")):
        name = str(template.relative_to(source).with_suffix(""))
        path = target / name.replace("PACKAGE", values.get("package", ""))
        if path.exists() or path.is_symlink():
            raise TenterhookError(f"{path} exists already, so nothing was written.")
        files[path] = Template(template.read_text("utf-8")).substitute(values)
    for path in files:
        path.parent.mkdir(parents=True, exist_ok=True)
    for path, text in files.items():
        path.write_text(text, "utf-8")
        say(f"Wrote {path}")
