"""Defines `tenterhook audit` and `tenterhook audit replay`."""

import json
import os
import sys
from typing import Any

import click

from tenterhook import Hooks, TenterhookError, printable
from tenterhook_plugins._lookups import frozen_disk

from .filters import Filter, filter_options
from .log import older_parts, undo_log
from .reading import Reader, files_at, with_undos
from .replay import show_changes
from .rows import rows_of
from .table import show_table

_EXISTING = click.Path(exists=True)
_LIMIT_HELP = "List the last N rows, or all for 0, in place of what fits one screen."


def audit_command(log: str) -> click.Command:
    @click.group(invoke_without_command=True)
    @filter_options
    @click.option("--limit", type=click.IntRange(0), metavar="N", help=_LIMIT_HELP)
    @click.option("--file", type=_EXISTING, help="Read this log in place of your own.")
    @click.option("--json", "as_json", is_flag=True, help="Print every matching record, one a line.")
    @click.pass_context
    def audit(
        ctx: click.Context, /, limit: int | None, file: str | None, as_json: bool, **filters: Any
    ) -> None:
        """Show what agents did, what was stopped, and totals by rule.

        \b
        tenterhook audit --project --since yesterday
        tenterhook audit --decision ask --since 7d
        """
        if ctx.invoked_subcommand:
            if file or as_json or any(filters.values()):
                raise click.UsageError(f"Put the options after `{ctx.invoked_subcommand}`.")
            return
        reader, chosen = Reader(files_at(file) if file else _own_log(log)), Filter(**filters)
        records = reader if file else with_undos(reader, Reader([undo_log()]))
        if as_json:
            for record in filter(chosen.takes, records):
                reader.clear_progress()
                sys.stdout.write(json.dumps(record) + "\n")  # click.echo would flush each line
        else:
            rows = filter(chosen.takes_row, rows_of(records))
            show_table(rows, limit, reader, wants_calls=chosen.chooses_calls)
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
        with frozen_disk():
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
