"""`tenterhook uninstall`"""

import click

from tenterhook._process.settings import CLIENTS, Settings
from tenterhook.cli._common import say
from tenterhook.cli.install import dry_run_option, host_argument, project_option, show_diff


@click.command()
@host_argument
@project_option
@dry_run_option
def uninstall(host: str, project: bool, dry_run: bool) -> None:
    """Take tenterhook out of a coding client's settings."""
    settings = Settings(CLIENTS[host].path(project))
    settings.uninstall()
    if not settings.changed:
        say(f"Not installed in {settings.path}")
    elif dry_run:
        show_diff(settings)
    else:
        settings.save()
        say(f"Uninstalled from {settings.path}")
