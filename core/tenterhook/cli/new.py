"""`tenterhook new`"""

import json
import re
from pathlib import Path

import click
from importlib_metadata import distribution

from tenterhook._loading import discovery
from tenterhook.cli._common import say
from tenterhook.cli._scaffold import write_templates

_RESERVED = ("plugins", "tenterhook")  # our own package of built-ins, and the kernel's name in verdicts


@click.command()
@click.argument("name")
def new(name: str) -> None:
    """Start a plugin package, with tests, in tenterhook-NAME/."""
    name = re.sub(r"^tenterhook[-_]", "", name.lower())
    if not re.fullmatch(r"[a-z0-9]+([-_][a-z0-9]+)*", name):
        raise click.UsageError(f"{name!r} can't name a package. Use ASCII letters, digits and hyphens.")
    built_in = [point["name"] for point in discovery.scan() if point["distribution"] == "tenterhook"]
    if name in (*_RESERVED, *built_in):
        raise click.UsageError(f"The name {name!r} is tenterhook's own. Choose another.")
    folder = f"tenterhook-{name}"
    source = _own_source()
    dev = json.dumps(["pytest", f"tenterhook @ {source}"] if source else ["pytest"])
    write_templates("plugin", Path(folder), name=name, package=folder.replace("-", "_"), dev_requirements=dev)
    say("\nNext, in the environment that has tenterhook:")
    say(f"  cd {folder}\n  pip install -e '.[test]'\n  pytest")
    if source:
        say(f"Or, in an environment of the package's own:\n  cd {folder}\n  uv run pytest")


def _own_source() -> str | None:
    """Return the URL that tenterhook was installed from, if the installer recorded one."""
    origin = json.loads(distribution("tenterhook").read_text("direct_url.json") or "{}")
    if vcs := origin.get("vcs_info"):
        return f"{vcs['vcs']}+{origin['url']}@{vcs['commit_id']}"
    return str(origin["url"]) if origin else None
