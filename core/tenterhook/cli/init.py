"""`tenterhook init`"""

from pathlib import Path

import click

from tenterhook import TenterhookError
from tenterhook._loading.config import find_project_file
from tenterhook.cli._common import say, warn
from tenterhook.cli._scaffold import write_templates


@click.command()
def init() -> None:
    """Give this project a commented config and a local plugin."""
    existing = find_project_file(".")
    if existing and Path(existing).parent == Path.cwd():
        raise TenterhookError(f"This project already has its config in {existing}, so nothing was written.")
    write_templates("project", Path())
    if existing:
        warn(f"In this folder, the new config takes the place of {existing}.")
    say("\nA local plugin runs only in a trusted folder. Next:")
    say("  tenterhook trust\n  tenterhook check 'git commit --no-verify'")
