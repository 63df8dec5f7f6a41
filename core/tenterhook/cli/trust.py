"""`tenterhook trust`"""

import os

import click

from tenterhook._loading.config import find_project_file
from tenterhook._trust import in_main_checkout, is_trusted, set_trusted
from tenterhook.cli._common import say, warn


@click.command()
@click.argument("folder", default=".", type=click.Path(exists=True, file_okay=False, resolve_path=True))
@click.option("--revoke", is_flag=True, help="Take the trust back.")
def trust(folder: str, revoke: bool) -> None:
    """Let a folder's config run code and switch guards off.

    This covers FOLDER (by default the current one) and the folder of the project config that applies
    to it, but no subfolder's config.
    """
    config = find_project_file(folder)
    for each in dict.fromkeys([folder, os.path.dirname(config) if config else folder]):
        set_trusted(each, not revoke)
        if revoke and is_trusted(each):
            warn(f"{each} is a worktree of {in_main_checkout(each)}, and shares its trust. Revoke it there.")
        else:
            say(f"{'No longer trusting' if revoke else 'Trusting'} {each}")
