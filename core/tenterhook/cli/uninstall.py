"""`tenterhook uninstall`"""

import click

from tenterhook._process import complaints
from tenterhook._process.install import plan_uninstall
from tenterhook.cli.install import apply, client_for, dry_run_option, project_option, scope_of, shared_option


@click.command()
@click.argument("host")
@project_option
@shared_option
@dry_run_option
def uninstall(host: str, project: bool, shared: bool, dry_run: bool) -> None:
    """Take tenterhook out of a coding client's settings."""
    plan = plan_uninstall(client_for(host), scope_of(project, shared))
    nothing = "Nothing was removed from" if plan.left else "Not installed in"
    apply(plan, dry_run, done="Uninstalled from", nothing=nothing)
    if not dry_run:
        complaints.forget(host)
