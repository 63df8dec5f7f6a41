"""`tenterhook hook`, for `--help`. A client's own call goes straight to `_process.command`."""

import os

import click

from tenterhook._process.command import main
from tenterhook._process.request import DEADLINE_SECONDS, HOSTS
from tenterhook.cli._common import _given, loading_options

deadline_option = click.option(
    "--deadline",
    type=click.IntRange(1, 86400),
    metavar="SECONDS",
    help=f"How long plugins may take over one event.  [default: {DEADLINE_SECONDS:g}]",
)


@click.command()
@click.option("--host", type=click.Choice(HOSTS), default=HOSTS[0], show_default=True, help="The client.")
@deadline_option
@loading_options
def hook(host: str, deadline: int | None) -> None:
    """Answer one event of a coding client.

    Reads the client's JSON on stdin and prints the reply. `tenterhook install` makes a client call this.
    """
    if os.isatty(0):
        raise click.UsageError(
            "This reads a coding client's JSON on stdin. To try a call, use `tenterhook check`."
        )
    loading = [f"--{name}={value}" for name in ("config", "enable", "disable") for value in _given(name)]
    main([f"--host={host}", f"--deadline={deadline or DEADLINE_SECONDS}", *loading])
