"""The rules about which command is run. To add one, add a line to COMMANDS."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator

from tenterhook.shell import Command

from .finding import Finding


class Row:
    """`words` are the program and its leading operands: `a|b` is either, and `delete*` is a prefix.

    Each of `flags` must be given and none of `unless`. `anywhere` is an operand in any position.
    """

    def __init__(
        self,
        rule: str,
        words: str,
        flags: str = "",
        unless: str = "",
        anywhere: str = "",
        when: Callable[[Command], bool] | None = None,
    ) -> None:
        self.rule = rule
        programs, *self.operands = words.split()
        self.programs = programs.split("|")
        self.flags = flags.split()
        self.unless = unless
        self.anywhere = anywhere
        self.when = when

    def matches(self, command: Command) -> bool:
        operands = command.operands
        return (
            len(operands) >= len(self.operands)
            and all(map(_is_one_of, operands, self.operands))
            and all(command.has(*flags.split("|")) for flags in self.flags)
            and not command.has(*self.unless.split("|"))
            and (not self.anywhere or any(_is_one_of(operand, self.anywhere) for operand in operands))
            and (self.when is None or self.when(command))
        )


def _is_one_of(word: str, choices: str) -> bool:
    return any(word.startswith(each[:-1]) if each[-1] == "*" else word == each for each in choices.split("|"))


def _checks_out_paths(command: Command) -> bool:
    operands = command.operands[1:]
    if "--" in command.args[:-1] or command.has("--ours", "--theirs", "--pathspec-from-file"):
        return True
    if not operands or command.has("-b", "-B", "--orphan", "-t", "--track", "--detach"):
        return False
    if len(operands) > 1 or operands[0] in (".", "..") or operands[0].startswith(("./", "../", ":")):
        return True
    path = os.path.join(*command.values("-C"), operands[0])
    return "*" in path or any(
        os.path.lexists(os.path.join(folder, path)) for folder in command.folders if folder
    )


def _signals_every_process(command: Command) -> bool:
    return "-1" in command.args[1:] and command.args[0] not in ("-0", "-l")


def _makes_world_writable(command: Command) -> bool:
    mode = command.operands[0] if command.operands else ""
    if mode.isdigit():
        return mode[-1] in "2367"
    writable = False
    for clause in mode.split(","):
        changes = clause.lstrip("ugoa")
        if {"o", "a"} & set(clause.removesuffix(changes)):  # with nobody named, the umask protects others
            sign = ""
            for letter in changes:
                sign = letter if letter in "+-=" else sign
                writable = letter != "=" and (sign != "-" if letter == "w" else writable)
    return writable


def _uses_http_delete(command: Command) -> bool:
    return "DELETE" in map(str.upper, command.values("-X", "--method"))


FORCE = "-f|--force"
COMMANDS = [
    Row("privilege", "sudo|doas|su|pkexec|sudoedit"),
    Row("power", "shutdown|reboot|halt|poweroff"),
    Row("power", "systemctl reboot|halt|poweroff|shutdown|kexec|soft-reboot"),
    Row("power", "systemctl start|isolate reboot.target|halt.target|poweroff.target"),
    Row("disk", "mkfs|mke2fs|mkswap"),
    Row("disk", "wipefs", unless="-n|--no-act"),
    Row("disk", "dd", anywhere="if=*"),
    Row("guard-config", "tenterhook trust|uninstall|undo"),
    Row("guard-config", "tenterhook plugins disable"),
    Row("guard-config", "pip|pipx uninstall", anywhere="tenterhook"),
    Row("guard-config", "uv pip|tool uninstall", anywhere="tenterhook"),
    Row("permissions", "chmod", when=_makes_world_writable),
    Row("git-discard", "git reset", flags="--hard"),
    Row("git-discard", "git clean|rm", flags=FORCE, unless="-n"),
    Row("git-discard", "git checkout", when=_checks_out_paths),
    Row("git-discard", "git checkout|switch", flags=FORCE + "|--discard-changes"),
    Row("git-discard", "git restore", unless="-S|--staged"),
    Row("git-discard", "git restore", flags="-W|--worktree"),
    Row("git-discard", "git worktree remove", flags=FORCE),
    Row("git-discard", "git stash drop|clear"),
    Row("git-discard", "git branch", flags="-D"),
    Row("git-discard", "git branch", flags="-d|--delete " + FORCE),
    Row("git-discard", "git reflog expire", unless="-n"),
    Row("git-discard", "git filter-branch|filter-repo", unless="--analyze"),
    Row("git-discard", "git-filter-repo", unless="--analyze"),
    Row("database", "dropdb"),
    Row("database", "mysqladmin", anywhere="drop"),
    Row("database", "prisma migrate reset"),
    Row("database", "pnpm|yarn|bun prisma migrate reset"),
    Row(
        "database",
        "rails",
        anywhere="db:drop*|db:reset*|db:migrate:reset",
        unless="-T|--tasks|-D|--describe|-n",
    ),
    Row("database", "manage.py flush"),
    Row("infra", "terraform destroy"),
    Row("infra", "terraform apply", flags="-auto-approve|--auto-approve|-destroy|--destroy"),
    Row("infra", "pulumi destroy|down", unless="--preview-only"),
    Row("infra", "pulumi up|update", flags="-y|--yes|-f|--skip-preview"),
    Row("infra", "kubectl delete|drain"),
    Row("infra", "helm uninstall|delete|del|un"),
    Row("infra", "docker system|container|image|volume|network|builder|buildx prune"),
    Row("infra", "docker volume rm|remove"),
    Row("infra", "docker compose down", flags="-v|--volumes"),
    Row("infra", "aws * delete*|batch-delete*|admin-delete*|terminate*|rm|rb"),
    Row("infra", "aws s3 sync", flags="--delete"),
    Row("infra", "gcloud|az", anywhere="delete|delete-batch|delete-instances|terminate|rm|rb"),
    Row("infra", "gh * delete*|item-delete|field-delete"),
    Row("infra", "gh repo deploy-key|autolink delete"),
    Row("infra", "gh api", when=_uses_http_delete),
    Row("publish", "npm|pnpm|uv|poetry publish|unpublish"),
    Row("publish", "cargo publish", unless="-n"),
    Row("publish", "cargo +* publish", unless="-n"),
    Row("publish", "twine upload"),
    Row("system", "pkill|killall|killall5"),
    Row("system", "kill", when=_signals_every_process),
    Row("system", "systemctl stop|restart|try-restart|reload-or-restart|disable"),
    Row("system", "crontab", flags="-r"),
    Row("system", "apt remove|purge|autoremove|autopurge", unless="-s|--simulate|--just-print|--no-act"),
    Row("system", "brew uninstall|remove|rm|autoremove", unless="-n"),
]

_BY_PROGRAM: dict[str, list[Row]] = {}
for _command in COMMANDS:
    for _program in _command.programs:
        _BY_PROGRAM.setdefault(_program, []).append(_command)


def findings(command: Command) -> Iterator[Finding]:
    return (
        Finding(row.rule, command.source)
        for row in _BY_PROGRAM.get(command.family, ())
        if row.matches(command)
    )
