"""`tenterhook hook`, for `--help`. A client's own call goes straight to the relay."""

import os

import click

from tenterhook._process.handover import DEADLINE_SECONDS, main
from tenterhook.cli._common import _given, loading_options
from tenterhook.hosts._find import DEFAULT, client_names

deadline_option = click.option(
    "--deadline",
    type=click.IntRange(1, 86400),
    metavar="SECONDS",
    help=f"How long plugins may take over one event.  [default: {DEADLINE_SECONDS:g}]",
)


@click.command()
@click.option(
    "--host",
    type=click.Choice(client_names()),
    metavar="HOST",
    default=DEFAULT,
    show_default=True,
    help="The client, as for `install`.",
)
@deadline_option
@click.option("--entry", metavar="NAME", help="Tells this entry from one in another settings file.")
@click.option("--client-pid", metavar="PID", help="Keep the plugins loaded while this process lives.")
@loading_options
def hook(host: str, deadline: int | None, entry: str | None, client_pid: str | None) -> None:
    """Answer one event of a coding client.

    Reads the client's JSON on stdin and prints the reply. `tenterhook install` makes a client call this.
    """
    if os.isatty(0):
        raise click.UsageError(
            "This reads a coding client's JSON on stdin. To try a call, use `tenterhook check`."
        )
    loading = [f"--{name}={value}" for name in ("config", "enable", "disable") for value in _given(name)]
    given = {"host": host, "deadline": deadline, "entry": entry, "client-pid": client_pid}
    main([*(f"--{name}={value}" for name, value in given.items() if value), *loading])
