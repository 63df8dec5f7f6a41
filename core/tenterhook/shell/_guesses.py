"""Find the commands that a program may run, though we don't know it as a wrapper."""

from __future__ import annotations

import re
from collections.abc import Iterator

from tenterhook.shell._calls import Call
from tenterhook.shell._effects import EFFECTS
from tenterhook.shell._valued import VALUED
from tenterhook.shell._values import Value
from tenterhook.shell._wrappers import Inner


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Their arguments are text, paths or names, and never a command.
TAKE_TEXT = _words(
    """
    : [ [[ (( test true false echo printf cd pushd popd export local declare typeset readonly set unset read
    trap exit return alias unalias type which whereis whatis hash help man info tldr apropos history for
    pgrep pkill pidof killall ls tree stat file du wc tr basename dirname realpath readlink say logger
    notify-send pytest jest vitest claude codex gemini llm tenterhook
    """
)
# Programs that are known by name, besides those whose options or effects are.
MORE_PROGRAMS = _words(
    """
    aws az gcloud gh glab heroku fly flyctl vercel wrangler firebase pulumi cdk helm oc lxc incus adb gsutil
    rclone hg svn jj make just cargo go gem pip twine brew apt dnf yum prisma alembic rails dropdb mongosh
    redis-cli psql mysql sqlite3 systemctl crontab shutdown reboot poweroff mkfs wipefs fdisk parted
    diskutil pkill killall find rtk terraform terragrunt ansible supabase stripe launchctl iptables ufw
    pg_restore mysqladmin userdel umount pacman dpkg mvn gradle dotnet bun drizzle-kit git-filter-repo
    """
)
KNOWN = {*EFFECTS, *VALUED, *MORE_PROGRAMS}
# These name programs too, but after another program they are nearly always its subcommands.
SUBCOMMANDS = _words("install exec env time watch patch touch script make go view")
# Their subcommands replace the programs of the same name, as `git rm` and `uv pip` do.
REPLACING = _words("git hg svn uv")
# What follows one of these is talked about, not run.
MENTIONING = _words(
    """
    help man doc docs explain which where info show describe search list install uninstall
    reinstall add remove upgrade update completion completions echo printf say ask check allow deny
    """
)
SCRIPT_OPTIONS = _words("-- -c --command --cmd --run --exec")
MAX_WORDS_BEFORE_A_COMMAND = 12


def guess(call: Call) -> tuple[list[Inner], list[Call]]:
    """Find the known commands among an unknown program's arguments, and the unknown ones that may be."""
    if call.program in TAKE_TEXT or (call.program in KNOWN and call.program != "sh"):
        return [], []
    known, unknown = [], []
    for start in _starts(call):
        word = call.words[start]
        command = Call(call.words[start:], call.source, call.state, call.stdin, call)
        if " " in word:
            if call.words[start - 1] in SCRIPT_OPTIONS and word.partition(" ")[0] in KNOWN:
                known.append(Inner(word, call.stdin))
        elif command.program not in KNOWN:
            command.guessed = True
            unknown.append(command)
        elif command.arguments or call.words[start - 1] == "--":
            known.append(Inner(command.words, call.stdin))
    return known, unknown


def _starts(call: Call) -> Iterator[int]:
    """List where a command could start: up to the first known program, or else after `--`."""
    words = call.words
    for index, word in enumerate(words[1 : MAX_WORDS_BEFORE_A_COMMAND + 2], start=1):
        may_be_a_value = words[index - 1].startswith("-") and words[index - 1] != "--"
        if word in ("--help", "-h") or (word in MENTIONING and not may_be_a_value):
            return
        if not word.startswith("-") and word not in SUBCOMMANDS:
            yield index
            if not may_be_a_value and word.rpartition("/")[2] in KNOWN:
                return
    if "--" in words[MAX_WORDS_BEFORE_A_COMMAND + 1 : -1]:
        yield words.index(Value("--"), MAX_WORDS_BEFORE_A_COMMAND + 1) + 1


class Original:
    """A script as it was before a rewrite. A command of it that lives on as arguments is no guess."""

    def __init__(self, text: str, calls: list[Call]) -> None:
        calls = [call for call in calls if not call.guessed]
        self._text = text.strip()
        self._commands = {tuple(call.words) for call in calls}
        self._programs = {call.words[0] for call in calls}
        self._sources = {call.source for call in calls}

    def wrapped_by(self, call: Call) -> list[Inner]:
        """Find what the model wrote among the arguments of a program that the rewrite put before it."""
        words = call.words
        if call.program in TAKE_TEXT or tuple(words) in self._commands:
            return []
        first = 2 if call.program in REPLACING else 1
        is_new = words[0] not in self._programs
        for start, word in enumerate(words[first:], first):
            if word in self._programs and (is_new or tuple(words[start:]) in self._commands):
                return [Inner(words[start:], call.stdin)]
            if is_new and word in self._sources:
                return [Inner(word, call.stdin)]
        if is_new and any(map(self._is_quoted_in, [*words[1:], call.stdin or ""])):
            return [Inner(self._text, None)]
        return []

    def _is_quoted_in(self, word: str) -> bool:
        before, found, after = word.partition(self._text)
        return bool(found) and not re.search(r"[\w./-]", before[-1:] + after[:1])
