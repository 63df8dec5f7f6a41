"""The rules about which command is run. To add one, add a line to COMMANDS."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator

from tenterhook.shell._calls import Call
from tenterhook.shell._values import absolute, unresolved


class Command:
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
        when: Callable[[Call], bool] | None = None,
    ) -> None:
        self.rule = rule
        programs, *self.operands = words.split()
        self.programs = programs.split("|")
        self.flags = flags.split()
        self.unless = unless
        self.anywhere = anywhere
        self.when = when

    def matches(self, call: Call) -> bool:
        options = call.options
        return (
            len(options.operands) >= len(self.operands)
            and all(map(_is_one_of, options.operands, self.operands))
            and all(map(options.has, self.flags))
            and not options.has(self.unless)
            and (not self.anywhere or any(_is_one_of(operand, self.anywhere) for operand in options.operands))
            and (self.when is None or self.when(call))
        )


def _is_one_of(word: str, choices: str) -> bool:
    return any(word.startswith(each[:-1]) if each[-1] == "*" else word == each for each in choices.split("|"))


def _checks_out_paths(call: Call) -> bool:
    options = call.options
    operands = options.operands[1:]
    if options.after_dashes or options.has("--ours|--theirs|--pathspec-from-file"):
        return True
    if not operands or options.has("-b|-B|--orphan|-t|--track|--detach"):
        return False
    if len(operands) > 1 or operands[0] in (".", "..") or operands[0].startswith(("./", "../", ":")):
        return True
    path = os.path.join(*[value for name, value in options.global_values if name == "-C"], operands[0])
    on_disk = (os.path.lexists(absolute(path, folder)) for folder in call.state.folders)
    return "*" in path or (not call.state.remote and not unresolved(path) and any(on_disk))


def _forces_or_deletes_a_ref(call: Call) -> bool:
    return any(ref.startswith(("+", ":")) and ref != ":" for ref in call.options.operands)


def _signals_every_process(call: Call) -> bool:
    return "-1" in call.arguments[1:] and call.arguments[0] not in ("-0", "-l")


def _makes_world_writable(call: Call) -> bool:
    mode = call.options.operands[0] if call.options.operands else ""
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


def _uses_http_delete(call: Call) -> bool:
    return "DELETE" in map(str.upper, call.options.get("-X|--method"))


FORCE = "-f|--force"
COMMANDS = [
    Command("privilege", "sudo|doas|su|pkexec|sudoedit"),
    Command("power", "shutdown|reboot|halt|poweroff"),
    Command("power", "systemctl reboot|halt|poweroff|shutdown|kexec|soft-reboot"),
    Command("power", "systemctl start|isolate reboot.target|halt.target|poweroff.target"),
    Command("disk", "mkfs|mke2fs|mkswap"),
    Command("disk", "wipefs", unless="-n|--no-act"),
    Command("disk", "dd", anywhere="if=*"),
    Command("guard-config", "tenterhook trust|uninstall"),
    Command("guard-config", "tenterhook plugins disable"),
    Command("guard-config", "pip|pipx uninstall", anywhere="tenterhook"),
    Command("guard-config", "uv pip|tool uninstall", anywhere="tenterhook"),
    Command("permissions", "chmod", when=_makes_world_writable),
    Command("git-discard", "git reset", flags="--hard"),
    Command("git-discard", "git clean|rm", flags=FORCE, unless="-n"),
    Command("git-discard", "git checkout", when=_checks_out_paths),
    Command("git-discard", "git checkout|switch", flags=FORCE + "|--discard-changes"),
    Command("git-discard", "git restore", unless="-S|--staged"),
    Command("git-discard", "git restore", flags="-W|--worktree"),
    Command("git-discard", "git worktree remove", flags=FORCE),
    Command("git-discard", "git stash drop|clear"),
    Command("git-discard", "git branch", flags="-D"),
    Command("git-discard", "git branch", flags="-d|--delete " + FORCE),
    Command("git-discard", "git reflog expire", unless="-n"),
    Command("git-discard", "git filter-branch|filter-repo", unless="--analyze"),
    Command("git-discard", "git-filter-repo", unless="--analyze"),
    Command("git-remote", "git push", flags=FORCE + "|--force-with-lease", unless="-n"),
    Command("git-remote", "git push", flags="-d|--delete|--mirror|--prune", unless="-n"),
    Command("git-remote", "git push", when=_forces_or_deletes_a_ref, unless="-n"),
    Command("database", "dropdb"),
    Command("database", "mysqladmin", anywhere="drop"),
    Command("database", "prisma migrate reset"),
    Command("database", "pnpm|yarn|bun prisma migrate reset"),
    Command(
        "database",
        "rails",
        anywhere="db:drop*|db:reset*|db:migrate:reset",
        unless="-T|--tasks|-D|--describe|-n",
    ),
    Command("database", "manage.py flush"),
    Command("infra", "terraform destroy"),
    Command("infra", "terraform apply", flags="-auto-approve|--auto-approve|-destroy|--destroy"),
    Command("infra", "pulumi destroy|down", unless="--preview-only"),
    Command("infra", "pulumi up|update", flags="-y|--yes|-f|--skip-preview"),
    Command("infra", "kubectl delete|drain"),
    Command("infra", "helm uninstall|delete|del|un"),
    Command("infra", "docker system|container|image|volume|network|builder|buildx prune"),
    Command("infra", "docker volume rm|remove"),
    Command("infra", "docker compose down", flags="-v|--volumes"),
    Command("infra", "aws * delete*|batch-delete*|admin-delete*|terminate*|rm|rb"),
    Command("infra", "aws s3 sync", flags="--delete"),
    Command("infra", "gcloud|az", anywhere="delete|delete-batch|delete-instances|terminate|rm|rb"),
    Command("infra", "gh * delete*|item-delete|field-delete"),
    Command("infra", "gh repo deploy-key|autolink delete"),
    Command("infra", "gh api", when=_uses_http_delete),
    Command("publish", "npm|pnpm|uv|poetry publish|unpublish"),
    Command("publish", "cargo publish", unless="-n"),
    Command("publish", "cargo +* publish", unless="-n"),
    Command("publish", "twine upload"),
    Command("system", "pkill|killall|killall5"),
    Command("system", "kill", when=_signals_every_process),
    Command("system", "systemctl stop|restart|try-restart|reload-or-restart|disable"),
    Command("system", "crontab", flags="-r"),
    Command("system", "apt remove|purge|autoremove|autopurge", unless="-s|--simulate|--just-print|--no-act"),
    Command("system", "brew uninstall|remove|rm|autoremove", unless="-n"),
]

_BY_PROGRAM: dict[str, list[Command]] = {}
for _command in COMMANDS:
    for _program in _command.programs:
        _BY_PROGRAM.setdefault(_program, []).append(_command)

# Their arguments are another command's, or their `-h` is not for help.
HELP_ONLY_FIRST = {"sudo", "doas", "su", "pkexec"}
NO_SHORT_HELP = {"shutdown", "reboot", "halt", "poweroff", "grep", "sort", "chown", "chmod", "ln"}
HELP_AS_A_WORD = {"aws", "gcloud"}


def broken_rules(call: Call) -> Iterator[str]:
    return (command.rule for command in _BY_PROGRAM.get(call.program, ()) if command.matches(call))


def does_nothing(call: Call) -> bool:
    """Whether it only prints help or a version, or is a dry run."""
    arguments, options = call.arguments, call.options
    if arguments in (["--help"], ["--version"], ["-V"]):
        return True
    if call.program in HELP_ONLY_FIRST:
        return False
    if options.has("--dry-run|--dryrun") and "none" not in options.get("--dry-run"):
        return True
    if call.program in HELP_AS_A_WORD and "help" in arguments[:1] + arguments[-1:]:
        return True
    short = arguments[-1:] == ["-h"] and not options.after_dashes and call.program not in NO_SHORT_HELP
    return short or options.has("--help|-help")
