"""`tenterhook new`"""

import re
from pathlib import Path

import click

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
    write_templates("plugin", Path(folder), name=name, package=folder.replace("-", "_"))
    say("\nNext, in the environment that has tenterhook:")
    say(f"  cd {folder}\n  pip install -e '.[test]'\n  pytest")
