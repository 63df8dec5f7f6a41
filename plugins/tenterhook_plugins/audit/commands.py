"""Defines `tenterhook audit` and `tenterhook audit replay`."""

import json
import os
import sys
from typing import Any

import click

from tenterhook import Hooks, TenterhookError, printable

from .log import older_parts
from .reading import Reader, files_at, rows_of
from .replay import show_changes
from .table import Filter, filter_options, show_table

_EXISTING = click.Path(exists=True)
_LIMIT_HELP = "List the last N rows of the table: 100 by default, and 0 for all."


def audit_command(log: str) -> click.Command:
    @click.group(invoke_without_command=True)
    @filter_options
    @click.option("--limit", type=click.IntRange(0), default=100, metavar="N", help=_LIMIT_HELP)
    @click.option("--file", type=_EXISTING, help="Read this log in place of your own.")
    @click.option("--json", "as_json", is_flag=True, help="Print every matching record, one a line.")
    @click.pass_context
    def audit(ctx: click.Context, /, limit: int, file: str | None, as_json: bool, **filters: Any) -> None:
        """Show recorded tool calls, and totals by plugin."""
        if ctx.invoked_subcommand:
            if file or as_json or any(filters.values()):
                raise click.UsageError(f"Put the options after `{ctx.invoked_subcommand}`.")
            return
        reader, chosen = Reader(files_at(file) if file else _own_log(log)), Filter(**filters)
        if as_json:
            for record in filter(chosen.takes, reader):
                reader.clear_progress()
                sys.stdout.write(json.dumps(record) + "\n")  # click.echo would flush each line
        else:
            rows = rows_of(filter(chosen.takes_call, reader))
            rows = (row for row in rows if chosen.takes_verdict(row.time, row.decision, row.objection))
            show_table(rows, limit, reader)
        reader.finish()

    @audit.command()
    @click.argument("files", nargs=-1, type=_EXISTING)
    @filter_options
    @click.option("--json", "as_json", is_flag=True, help="Print each change as JSON, one a line.")
    @click.pass_obj
    def replay(hooks: Hooks, /, files: tuple[str, ...], as_json: bool, **filters: Any) -> None:
        """Show which verdicts today's plugins would change.

        FILES are audit logs, Claude Code transcripts, or folders of either; by default, your own log.
        No tool runs and nothing is stored.

        \b
        tenterhook audit replay --since 7d
        tenterhook audit replay ~/.claude/projects
        """
        paths = [path for file in files for path in files_at(file)] or _own_log(log)
        reader = Reader(paths, transcripts=True)
        show_changes(hooks, reader, Filter(**filters), as_json=as_json)
        reader.finish()

    return audit


def _own_log(log: str) -> list[str]:
    if os.path.isdir(log):
        raise TenterhookError(
            f"The audit log's path, {log}, is a directory. Set [plugins.audit] path to a file."
        )
    if not (os.path.exists(log) or older_parts(log)):
        click.echo(printable(f"Nothing has been recorded in {log} yet."), err=True)
    return [log]
