"""Commands that wait for typed input and run it. In some clients, no hook sees what is typed."""

from __future__ import annotations

from collections.abc import Iterator

from tenterhook.shell import Command, Script

from .finding import Finding

# By family: the flags that give it its work, and how many operands it takes while still waiting.
ANY = 99
WAITS_UNLESS = {
    "sh": ("-c -n", 0),
    "python": ("-c -m", 0),
    "ipython": ("-c -m", 0),
    "node": ("-e --eval -p --print -v -c --check --test --run", 0),
    "deno": ("-v", 0),
    "ruby": ("-e -v -c", 0),
    "irb": ("-v", 0),
    "perl": ("-e -E -v -c", 0),
    "pwsh": ("-c -Command -File -v", 0),
    "psql": ("-c --command -f --file -l --list", ANY),
    "mysql": ("-e --execute", ANY),
    "mongosh": ("--eval -f --file", 1),
    "mongo": ("--eval", 1),
    "sqlite3": ("-version", 1),
    "duckdb": ("-c -s -f -version", 1),
    "redis-cli": ("--scan --stat --pipe --eval --bigkeys --latency --rdb -v", 0),
}
CONSOLES = (
    "manage.py shell",
    "manage.py dbshell *",
    "rails console *",
    "rails c *",
    "rails dbconsole *",
    "php -a",
    "deno repl *",
    "bun repl *",
    "docker attach *",
)


def findings(script: Script) -> Iterator[Finding]:
    from_files = [each.source for each in script.accesses if each.command is None and each.action == "read"]
    for command in script.commands():
        fed = command.stdin is not None or any(source in command.source for source in from_files)
        if not fed and not command.dry_run and _waits(command):
            cause = f"starts {command.program} to wait for typed input, which no hook would see"
            instead = "Pass the commands in the call itself."
            yield Finding("interactive", command.source, cause, instead=instead).about(command)


def _waits(command: Command) -> bool:
    family, operands = command.family, command.operands
    if family in ("docker", "kubectl") and "run" in operands[:2]:
        return command.has("-i", "--interactive", "--stdin") and not command.has("-d", "--detach")
    if family not in WAITS_UNLESS:
        return any(map(command.matches, CONSOLES))
    if family in ("python", "node") and command.args[:1] in (("-i",), ("--interactive",)):
        return True  # it stays open after its script
    if family == "sh" and command.has("-s"):  # its operands are only arguments
        return True
    flags, most_operands = WAITS_UNLESS[family]
    named = [operand for operand in operands if operand != "-"]
    runs_a_file = any(operand.endswith(".js") for operand in named)
    return (
        not command.has(*flags.split(), "--version", "-V") and len(named) <= most_operands and not runs_a_file
    )
