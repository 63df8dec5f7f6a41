"""Works out what a call could destroy.

The shell API's account is enough to choose what to save. A promise needs proof, so it is made only for
commands whose effect is plain from their text and from the disk as it is before the call.

This may run in the host's process, so it lists and stats but opens no file of the project.
"""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import PurePath
from typing import NamedTuple
from weakref import WeakKeyDictionary

from tenterhook import ToolEvent
from tenterhook.files import canonical, find_checkout
from tenterhook.shell import Access, Command, Script
from tenterhook_plugins._calls import WRITING_TOOLS
from tenterhook_plugins._git import Git, GitError

from .disposable import REPOSITORY_NAMES

# After one of these the shell may read a command differently or, for `sleep`, the checkpoint is stale.
UNSETTLING = """
    . alias builtin cd declare enable eval exec export hash mount popd pushd set setopt shopt sleep source
    trap typeset unset
"""
# The variables that change which program runs, or what its words stand for.
STEERING = r"(?:(?:CD)?PATH|(?:cd)?path|HOME|PWD|IFS|GLOBIGNORE|POSIXLY_CORRECT|(?:BASH|GIT|LD|DYLD|XDG)\w*)"
MAX_SLEEP_SECONDS = 10
NOT_PLAIN = "what it would destroy is not plain from its text"


class UnprovedError(Exception):
    """What a call would destroy cannot be proved. The message says why."""


class Targets(NamedTuple):
    """Names in the checkout, each with all below it. They need not exist."""

    named: set[str]
    """All that the call says it may change."""
    destroyed: set[str]
    """Those that it overwrites or deletes."""
    proved: set[str]
    """Those that must be wholly held for a promise."""
    exact: bool
    """Whether it can change nothing but `named`."""
    overwrites: Mapping[str, str] = {}
    """The blob that git is proved to write over each file."""


def likely_targets(event: ToolEvent, root: str, deadline: float) -> Targets:
    """Return what a call names, with what it is proved to destroy where there is proof."""
    commands = event.script.commands()
    with suppress(UnprovedError):
        return proved_targets(event, list(filter(_destroys, commands)), root, deadline)
    discards = [path for _, discard in discards_in(event.script, deadline) for path in discard.paths]
    return _with_accesses(
        event.script.accesses, root, _names(discards, root), set(), event.tool_name in WRITING_TOOLS
    )


def proved_targets(event: ToolEvent, commands: Sequence[Command], root: str, deadline: float) -> Targets:
    """Prove all that is destroyed up to the last of these commands, or raise UnprovedError."""
    script = event.script
    if script.problems:
        raise UnprovedError(NOT_PLAIN)
    if event.tool_name in WRITING_TOOLS:
        proved = _all_inside([access.real for access in script.accesses], root)
        return _with_accesses(script.accesses, root, set(), proved, exact=True)
    everything = script.commands(wrappers=True)
    sources = {command.source for command in commands}
    places = [at for at, command in enumerate(everything) if command.source in sources]
    for command in commands:
        if not _destroys(command):
            raise UnprovedError(_why_not_covered(command))
    if not places:
        raise UnprovedError(NOT_PLAIN)
    proven, rest = everything[: places[-1] + 1], everything[places[-1] + 1 :]
    others_follow = not all(command.read_only for command in rest)
    _check_plain(event.tool_input["command"], proven[-1], others_follow)

    proof = _Proof(script, root, deadline)
    try:
        for command in proven:
            proof.follow(command)
    except (GitError, OSError, ValueError) as error:
        raise UnprovedError(str(error)) from None
    # An exact call is taken only to destroy, so one that also writes, as by a redirection, is none.
    exact = script.understood and not (others_follow or proof.is_unseen or proof.has_created or proof.changed)
    others = [each for each in script.accesses if each.command not in proven or not _destroys(each.command)]
    targets = _with_accesses(others, root, proof.destroyed, proof.destroyed | proof.changed, exact)
    return targets._replace(overwrites=proof.overwrites)


def _why_not_covered(command: Command) -> str:
    if command.family == "git" and not _is_discard(command):
        return "it holds the project's files, and not git's own records"
    if command.wrapper:
        return f"the deletion is run by `{command.wrapper.program}`"
    return "only a plain `rm`, `unlink` or git command is covered"


def _with_accesses(
    accesses: Iterable[Access], root: str, destroyed: set[str], proved: set[str], exact: bool
) -> Targets:
    named, destroyed = destroyed | proved, set(destroyed)
    for access in accesses:
        names = _names(_changed_paths(access), root)
        named |= names
        if _surely_destroys(access):
            destroyed |= names
    return Targets(named, destroyed, proved, exact)


def _surely_destroys(access: Access) -> bool:
    """Say whether an access deletes or overwrites all that is at its path."""
    if access.action not in ("delete", "write") or access.guessed or not access.expected:
        return False
    if access.result("old") == f"old{access.result('')}":  # it appends
        return False
    if access.command is None:
        return ">>" not in access.source
    return access.command.family != "git"  # which takes only some of a folder that it is given


def _changed_paths(access: Access) -> list[str]:
    if access.action == "read" or not access.paths():
        return []
    paths = [access.real]
    if access.glob:
        resolve = canonical if access.action in ("write", "edit") else without_links_above
        paths = list(map(resolve, access.paths()))
    return [path for path in paths if access.recursive or not _is_folder(path)]


def _names(paths: Iterable[str], root: str) -> set[str]:
    """Return the names of those real paths that lie below the root."""
    prefix = root.rstrip("/") + "/"
    return {path.removeprefix(prefix) for path in paths if path.startswith(prefix) and path != prefix}


def _all_inside(paths: Iterable[str], root: str) -> set[str]:
    names: set[str] = set()
    for path in paths:
        if not (found := _names([path], root)):
            raise UnprovedError(f"{path} is not inside the project")
        [name] = found
        if REPOSITORY_NAMES.intersection(name.lower().split("/")):
            raise UnprovedError(f"{path} belongs to version control")
        names.add(name)
    return names


def without_links_above(path: str) -> str:
    """Return a path's canonical spelling, in which a link at its end is not followed."""
    if not os.path.islink(path):
        return canonical(path)
    parent, name = os.path.split(path)
    return os.path.normpath(os.path.join(canonical(parent), name))


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


# Following a script's commands


class _Proof:
    """Follows the commands in turn, and gathers the names that they put at stake."""

    def __init__(self, script: Script, root: str, deadline: float) -> None:
        self._script, self._root, self._deadline = script, root, deadline
        self.destroyed: set[str] = set()
        self.changed: set[str] = set()
        """What is written or moved on the way, and so may end up in what is destroyed."""
        self.overwrites: dict[str, str] = {}
        self.is_unseen = False
        """Whether a command has run whose effects are not all known."""
        self.has_created = self._has_moved_links = False
        self._add_changes(None)

    def follow(self, command: Command) -> None:
        if _destroys(command):
            self._add_destruction(command)
        elif command.program == "cd" and _is_plain_cd(command) and not self.is_unseen:
            pass
        elif _only_prepares(command):
            self.is_unseen = True
        elif command.program in UNSETTLING.split():
            raise UnprovedError(f"`{command.program}` runs before the deletion")
        elif _only_creates_files(command):
            self.has_created = True
            self._add_changes(command)
        elif command.wrapper or not command.read_only:
            self.is_unseen = True
            self._add_changes(command)

    def _add_changes(self, command: Command | None) -> None:
        """Add what a command changes or, for None, what the redirections do."""
        for access in self._script.accesses:
            if access.command is not command or access.action in ("read", "delete", "chmod"):
                continue
            if not access.understood or (access.glob and command is None):
                raise UnprovedError(NOT_PLAIN)
            if access.action == "move":
                self.changed |= _all_inside(_changed_paths(access), self._root)
            else:
                inside = [path for path in _changed_paths(access) if _names([path], self._root)]
                self.changed |= _all_inside(inside, self._root)

    def _add_destruction(self, command: Command) -> None:
        folders = [folder for folder in command.folders if folder is not None]
        if self._has_moved_links or not command.understood or None in command.folders:
            raise UnprovedError(NOT_PLAIN)
        is_open_ended = self.is_unseen and not all(
            self._removes_literal_files(command, each) for each in folders
        )
        if is_open_ended or (self.has_created and _has_wildcards(command)):
            raise UnprovedError("an earlier command may change what it would destroy")
        ignores_may_change = _reach_a_gitignore(
            f"{self._root}/{name}" for name in self.destroyed | self.changed
        )
        for folder in folders:
            if command.program == "git":
                discard = _discard(command, folder, self._deadline, ignores_may_change)
                if discard.obstacle:
                    raise UnprovedError(discard.obstacle)
                self._has_moved_links |= discard.moves_links
                self.destroyed |= _all_inside(discard.paths, self._root)
                for path, blob in discard.blobs.items():
                    self.overwrites |= dict.fromkeys(_names([path], self._root), blob)
            else:
                self.destroyed |= _all_inside(_removed(command, folder), self._root)

    def _removes_literal_files(self, command: Command, folder: str) -> bool:
        """Say whether it is an `rm` of named files, in real folders that the script does not replace."""
        if command.program == "git" or _enters_folders(command) or _has_wildcards(command):
            return False
        for word in command.operands:
            parent = os.path.dirname(os.path.join(canonical(folder), word))
            if not os.path.isdir(parent) or canonical(parent) != os.path.normpath(parent):
                return False
            if not self.changed.isdisjoint(_names([os.path.normpath(parent), *_parents(parent)], self._root)):
                return False
        return True


def _destroys(command: Command) -> bool:
    return _is_program(command, "rm", "unlink") or (_is_program(command, "git") and _is_discard(command))


def _only_creates_files(command: Command) -> bool:
    """Say whether it can only write the plain files and folders that it names, and so makes no link."""
    options = [word for word in command.args if word.startswith("-")]
    return (
        _is_program(command, "cp", "mkdir", "touch")
        and command.understood
        and not _has_wildcards(command)
        and all(re.fullmatch("-[pv]+|--", option) for option in options)
    )


def _only_prepares(command: Command) -> bool:
    """Say whether it waits briefly, or sets up the environment in a way that leaves an `rm` as it is."""
    words = " ".join(command.args)
    if command.program == "sleep":
        return bool(re.fullmatch(r"\d+(\.\d+)?", words)) and float(words) <= MAX_SLEEP_SECONDS
    if command.program == "export":
        return all(re.match(rf"(?!{STEERING}=)\w+=", word) for word in command.args)
    return command.program in (".", "source") and bool(re.fullmatch(r"\S*env\S*/bin/activate", words))


def _is_plain_cd(command: Command) -> bool:
    """Say whether a `cd` surely leads where the shell API says."""
    if len(command.args) != 1 or command.args[0].startswith("-"):
        return False
    if os.environ.get("CDPATH") or command.wrapper or command.source.split()[0] != "cd":
        return False
    # Shells disagree on where `..` leads after a link.
    places = [os.path.join(folder or "/", command.args[0]) for folder in command.folders]
    return all(canonical(place) == canonical(os.path.normpath(place)) for place in places)


def _removed(command: Command, folder: str) -> list[str]:
    """List the paths that an `rm` or `unlink` removes when it runs in this folder."""
    arguments = list(command.args)
    # BSD's rm takes every word after the first operand for a file.
    while arguments and arguments[0].startswith("-") and arguments[0] != "-":
        if arguments.pop(0) == "--":
            break
    words = _expanded([word for word in arguments if word], folder, command)
    # A trailing slash reaches through a link, and some systems then remove the link too.
    words += [word.rstrip("/") for word in words if word.endswith("/")]
    paths = [without_links_above(os.path.join(folder, word)) for word in words]
    return paths if _enters_folders(command) else [path for path in paths if not _is_folder(path)]


def _enters_folders(command: Command) -> bool:
    return any(word.startswith("-") and not re.fullmatch("-[fv]+|--|--force", word) for word in command.args)


def _reach_a_gitignore(paths: Iterable[str]) -> bool:
    """Say whether changing these paths may change what git ignores outside them."""
    return any(os.path.basename(path).lower() == ".gitignore" for path in paths)


def _parents(path: str) -> list[str]:
    return [str(parent) for parent in PurePath(path).parents]


# Whether words mean just what they say

KNOWN_VARIABLE = r"\$(?:HOME|PWD|\{HOME\}|\{PWD\})(?=[/\"])"
QUOTED = rf"""'[^']*+'|"(?>[^"\\$`]|\\.|\$\?|{KNOWN_VARIABLE})*+"|\\.|\$\?"""
COMMENT = r"(?<![^\s;&|])#[^\n]*"
# A here-document in which nothing is evaluated, with the rest of its first line. The last may have no end.
HERE_DOCUMENT = (
    r"""(?<!<)<<[ \t]*(?P<quote>['"]?)(?P<end>\w+)(?P=quote)(?=[\s;&|>])"""
    r"""(?P<rest>(?>[^\n'"\\<`$(#]|'[^'\n]*+'|"[^"\n\\`$]*+")*+)\n(?P<body>.*?)(?:^(?P=end)$|\Z)"""
)
STREAM_COPY = r"[<>]&|&>"
EVALUATED = r"""[$`()'"\\]|<<|(?<!\S)[{}](?!\S)"""
FIRST_WORDS = r"(?:\A|[;&|\n])[ \t]*(?>(?:if|then|elif|else|time|!)[ \t]+)*+([^\s;&|]*)"
LOOPS = {"for", "while", "until", "select", "repeat", "foreach", "function", "coproc", "case"}
# A drive, a backslash or a variable, which a shell on Windows may resolve.
WINDOWS_PATH = r"^[A-Za-z]:|\\|%\w+%"


def _syntax_of(text: str) -> str:
    """Blank what is quoted or commented out, so that only the shell's own syntax is left."""

    def blank(match: re.Match[str]) -> str:
        return (" " if match[0].startswith(("#", "\\\n")) else "_") * len(match[0])

    return re.sub(f"{QUOTED}|{COMMENT}|{STREAM_COPY}", blank, text, flags=re.DOTALL)


def _without_here_documents(text: str) -> str:
    def shorten(match: re.Match[str]) -> str:
        is_text = match["end"] and (match["quote"] or not re.search(r"[$`\\]", match["body"]))
        return f"<_{match['rest']}" if is_text else match[0]

    return re.sub(f"{QUOTED}|{COMMENT}|{HERE_DOCUMENT}", shorten, text, flags=re.DOTALL | re.MULTILINE)


def _check_plain(text: str, last: Command, others_follow: bool) -> None:
    """Check that up to `last` nothing is substituted, repeated or steered, and nothing runs beside it."""
    text = _without_here_documents(text)
    syntax = _syntax_of(text)
    # `source` has its own spacing, and its redirections last.
    words = re.split(r" (?:\d*[<>]|&>)", last.source)[0].split()
    spelt = re.finditer(r"(?:\s|\\\n)+".join(map(re.escape, words)), text)
    ends = [match.end() + len(re.split(r"[;&|\n]", syntax[match.end() :], maxsplit=1)[0]) for match in spelt]
    if not ends or "&" in syntax.replace("&&", ""):
        raise UnprovedError(NOT_PLAIN)
    before = syntax[: ends[-1]]
    first_words = re.findall(FIRST_WORDS, before)
    if re.search(rf"{EVALUATED}|\b{STEERING}(\+?=|\[)", before) or not LOOPS.isdisjoint(first_words):
        raise UnprovedError(NOT_PLAIN)
    is_piped = any(syntax.startswith("|", end) and not syntax.startswith("||", end) for end in ends)
    if others_follow and (is_piped or re.search(r"\bif\s", before)):
        raise UnprovedError(NOT_PLAIN)


def _is_program(command: Command, *names: str) -> bool:
    """Say whether it is the system's own program, run directly."""
    spellings = [f"{folder}{name}" for name in names for folder in ("", "\\", "/bin/", "/usr/bin/")]
    return command.wrapper is None and command.source.split()[0] in spellings


def _has_wildcards(command: Command) -> bool:
    return bool(re.search(r"[*?[]", _syntax_of(command.source)))


def _expanded(words: list[str], folder: str, command: Command) -> list[str]:
    """List the words, and all that their wildcards could stand for, whichever options the shell has set."""
    if re.search(r"\[|\*\*|\.\.[^\s/]*\}", _syntax_of(command.source)):
        raise UnprovedError(NOT_PLAIN)
    for word in words:
        if re.search(WINDOWS_PATH, word) and not os.path.lexists(os.path.join(folder, word)):
            raise UnprovedError(f"the path {word} is not understood")
    patterns = [word for word in words if re.search("[*?]", word)] if _has_wildcards(command) else []
    return [*words, *(match for word in patterns for match in _matches(word, folder))]


def _matches(word: str, folder: str) -> list[str]:
    parent, pattern = os.path.split(word)
    if re.search("[*?]", parent):
        raise UnprovedError(NOT_PLAIN)
    try:
        names = os.listdir(os.path.join(folder, parent))
    except (FileNotFoundError, NotADirectoryError):
        names = []
    # `?` is a byte or a character, as the locale has it.
    pattern = pattern.lower().replace("?", "*").replace("[", "[[]")
    matches = [os.path.join(parent, name) for name in names if fnmatchcase(name.lower(), pattern)]
    if any(match.startswith("-") for match in matches):
        raise UnprovedError("a wildcard finds a name that would be taken for an option")
    return matches


# git's discards of the working tree

# With any other option, the effect is not proved.
GIT_OPTIONS = {
    "reset": r"--hard|-q|--quiet",
    "checkout": r"-[fq]+|--(force|quiet|ours|theirs)",
    "restore": r"-[SWq]*[SWqs]|--(staged|worktree|quiet|ours|theirs|source(=.+)?)",
    "rm": r"-[frq]+|--(force|quiet|ignore-unmatch)",
    "clean": r"-[dfqxX]*[dfqxXe]|--(force|quiet|exclude(=.*)?)",
}
REDIRECTING_VARIABLES = r"GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|CEILING_DIRECTORIES|\w+_PATHSPECS)"
IN_PROGRESS = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD")
LINK, SUBMODULE = "120000", "160000"
DIFF = ("-z", "--no-renames", "--ignore-submodules=dirty")
FRESH_SECONDS = 1


class Discard(NamedTuple):
    """What one git command destroys."""

    paths: list[str]
    obstacle: str = ""
    """Why putting those back would not undo it."""
    moves_links: bool = False
    """Whether a path may lead somewhere else afterwards."""
    spares_ignored: bool = False
    """Whether the ignored files below those paths stay."""
    blobs: Mapping[str, str] = {}
    """The blob that it writes at each path, where that is known."""


# The hooks of one event share its commands, and each needs git's answer. It is kept with the time of asking.
_answers: WeakKeyDictionary[Command, dict[tuple[str, bool], tuple[float, Discard]]] = WeakKeyDictionary()


def discards_in(script: Script, deadline: float) -> Iterator[tuple[Command, Discard]]:
    """Yield what each of a script's git commands would destroy if it ran now, where that can be told."""
    changed = [access.path for access in script.accesses if access.action != "read"]
    for command in script.commands():
        folder = command.cwd
        if command.family == "git" and folder and not command.dry_run and _is_discard(command):
            with suppress(UnprovedError, GitError, OSError, ValueError):
                discard = _discard(command, folder, deadline, _reach_a_gitignore(changed))
                changed += discard.paths
                yield command, discard


def committed_files(path: str, deadline: float) -> set[str]:
    """Return the files at or below a real path that are as in `HEAD` of the repository around it."""
    try:
        return _Repository(os.path.dirname(path), deadline).unchanged(os.path.basename(path))
    except (UnprovedError, GitError):
        return set()


def _is_discard(command: Command) -> bool:
    if not command.operands or command.operands[0] not in GIT_OPTIONS:
        return False
    if command.operands[0] == "restore":
        return command.has("-W", "--worktree") or not command.has("-S", "--staged")
    return command.operands[0] != "reset" or command.has("--hard")


def _discard(command: Command, folder: str, deadline: float, ignores_may_change: bool) -> Discard:
    """Return what a command destroys when it runs in this folder, asking git unless it has just answered."""
    answers, key, now = _answers.setdefault(command, {}), (folder, ignores_may_change), time.monotonic()
    if key not in answers or now - answers[key][0] > FRESH_SECONDS:
        answers[key] = now, _work_out_discard(command, folder, deadline, ignores_may_change)
    return answers[key][1]


def _work_out_discard(command: Command, folder: str, deadline: float, ignores_may_change: bool) -> Discard:
    arguments = list(command.args)
    while arguments[0] == "-C" and not re.search("[*?[]", arguments[1]):
        folder, arguments = os.path.join(folder, arguments[1]), arguments[2:]
    subcommand, *words = command.operands
    options = [word for word in takewhile(lambda word: word != "--", arguments) if word.startswith("-")]
    if (
        arguments[0] != subcommand
        or not all(re.fullmatch(GIT_OPTIONS[subcommand], option) for option in options)
        or any(re.fullmatch(REDIRECTING_VARIABLES, name) for name in os.environ)
        or any(word.startswith(":") for word in words)
    ):
        raise UnprovedError(NOT_PLAIN)
    folder = canonical(folder)
    repository = _Repository(folder, deadline)
    if subcommand == "clean":
        ignored_too = ignores_may_change or command.has("-x", "-X", "-e", "--exclude")
        return repository.cleaned(_expanded(words, folder, command), ignored_too)

    revisions = list(command.values("-s", "--source"))
    if subcommand in ("reset", "checkout"):
        count = _count_revisions(command, repository)
        revisions, words = words[:count], words[count:]
    if len(revisions) > 1 or (not words and revisions not in ([], ["HEAD"], ["@"])):
        raise UnprovedError("it would move a branch or switch to another")
    removes = subcommand == "rm"
    if subcommand == "restore":
        replaces_index = command.has("-S", "--staged")
    else:
        replaces_index = removes or bool(revisions) or not words
    source = revisions[0] if revisions else "HEAD" if replaces_index else None
    return repository.overwritten(_expanded(words, folder, command), source, replaces_index, removes)


def _count_revisions(command: Command, repository: _Repository) -> int:
    """Count the operands of a `reset` or `checkout` that come before its paths."""
    subcommand, *words = command.operands
    if "--" in command.args:
        return len(command.operands) - len(command.args[command.args.index("--") :])
    return int(bool(words) and (subcommand == "reset" or repository.may_start_with_revision(words)))


class _Repository:
    """Answers for the repository around a folder, from which pathspecs start."""

    def __init__(self, folder: str, deadline: float) -> None:
        if find_checkout(folder) is None:
            raise UnprovedError(f"{folder} is in no repository")
        git = self._git = Git(folder, deadline)
        places = os.fsdecode(git.run("rev-parse", "--show-toplevel", "--absolute-git-dir")).split("\n")[:-1]
        sparse = git.fields("config", "-z", "--get", "core.sparseCheckout", ok=(0, 1))
        if len(places) != 2 or sparse not in ([], ["false"]):
            raise UnprovedError("the checkout is sparse, or has an odd path")
        self._folder = folder
        self._top, self._git_dir = map(canonical, places)
        git.switch_off_filters()

    def may_start_with_revision(self, words: list[str]) -> bool:
        if words[0] == ".":
            return False
        if self._git.run("rev-parse", "--verify", "--quiet", words[0], ok=(0, 1)):
            return True
        # A word that is no tracked path may be the name of a remote's branch, or `A...B`.
        return (len(words) == 1 or "..." in words[0]) and not self._git.run("ls-files", "--", words[0])

    def overwritten(
        self, paths: list[str], source: str | None, replaces_index: bool, removes: bool
    ) -> Discard:
        """Work out what goes when the paths are taken from a revision or else the index, or are removed."""
        wanted = ("--", *(paths or [":/"]))
        unstaged = self._differences("diff-files", *DIFF, *wanted)
        staged = self._differences("diff-index", "--cached", *DIFF, "HEAD", *wanted) if replaces_index else {}
        incoming = staged
        if source and not (replaces_index and source == "HEAD"):
            tree = self._git.run("rev-parse", "--verify", f"{source}^{{tree}}").decode().strip()
            incoming = self._differences("diff-index", "--cached", *DIFF, tree, *wanted)
        # Nearly all entries are plain files, which a regex passes over far faster than a loop.
        pattern = r"\0%s(\S) (\d+) \w+ \d\t([^\0]*)" % ("" if removes else "(?!H 100)")
        listing = self._git.run("ls-files", "-z", "--stage", "-v", "--full-name", *wanted)
        entries = re.findall(pattern, "\0" + os.fsdecode(listing))
        # git overwrites a file that is in conflict or marked as unchanged, without comparing it.
        unexamined = {name for tag, _, name in entries if tag != "H"}
        modes = {mode for each in (*unstaged.values(), *incoming.values()) for mode in each[:2]}
        modes.update(mode for tag, mode, _ in entries if tag != "H" or mode == SUBMODULE)

        obstacle = ""
        is_merging = any(os.path.exists(os.path.join(self._git_dir, name)) for name in IN_PROGRESS)
        if SUBMODULE in modes:
            obstacle = "it reaches a submodule"
        elif (is_merging and not paths) or (replaces_index and any(tag in "Mm" for tag, _, _ in entries)):
            obstacle = "it would end a merge, or settle a conflict in git's index"
        elif only_staged := staged.keys() & unexamined.union(unstaged):
            obstacle = f"only git's index has the staged version of {min(only_staged)}"
        names = {*unstaged, *incoming, *unexamined, *(name for _, _, name in entries if removes)}
        destroyed = [self._path_or_what_blocks_it(name) for name in names]
        moves_links = LINK in modes or any(os.path.islink(path) or os.path.isdir(path) for path in destroyed)
        old_blobs = {} if removes else {name: each[2] for name, each in (unstaged | incoming).items()}
        blobs = {f"{self._top}/{name}": blob for name, blob in old_blobs.items() if blob.strip("0")}
        return Discard(destroyed, obstacle, moves_links, blobs=blobs)

    def unchanged(self, name: str) -> set[str]:
        """Return the paths of the committed files without changes, at or below a name in the folder."""
        wanted = ("--", f":(literal){name or '.'}")
        changed = self._git.fields("diff", *DIFF, "--name-only", "--relative", "HEAD", *wanted)
        # Only under the tag H does git look for changes.
        tracked = {each[2:] for each in self._git.fields("ls-files", "-z", "-v", *wanted) if each[0] == "H"}
        return {os.path.join(self._folder, each) for each in tracked.difference(changed)}

    def _differences(self, *arguments: str) -> dict[str, list[str]]:
        """Return the old mode, the new mode and the old blob of each name in a raw diff."""
        fields = self._git.fields(*arguments)
        return {name: line[1:].split()[:3] for line, name in zip(fields[::2], fields[1::2], strict=True)}

    def _path_or_what_blocks_it(self, name: str) -> str:
        path = self._top
        for part in name.split("/"):
            path = os.path.join(path, part)
            if os.path.lexists(path) and not _is_folder(path):
                return path
        return path

    def cleaned(self, paths: list[str], ignored_too: bool) -> Discard:
        """Work out what `git clean` takes. It may remove a whole untracked folder for one file in it."""
        excluded = () if ignored_too else ("--exclude-standard",)
        names = self._git.fields("-C", self._top, "ls-files", "-z", "--others", "--directory", *excluded)
        # git does not list a folder that stands where a tracked file was.
        missing = self._git.fields("-C", self._top, "diff-files", *DIFF, "--name-only", "--diff-filter=DT")
        names += [name for name in missing if os.path.isdir(os.path.join(self._top, name))]
        regions = tuple(self._region(path) for path in paths or ["."])
        reached = []
        for path in (os.path.join(self._top, name.rstrip("/")) for name in names):
            start = f"{path.lower()}/"
            if start.startswith(regions) or any(region.startswith(start) for region in regions):
                reached.append(path)
        return Discard(reached, spares_ignored=not ignored_too)

    def _region(self, pathspec: str) -> str:
        """Return the path, in lower case and with a last slash, that holds all that a pathspec matches."""
        fixed, *wild = re.split(r"[*?[\\]", pathspec, maxsplit=1)
        path = os.path.normpath(os.path.join(self._folder, os.path.dirname(fixed) if wild else fixed))
        if not PurePath(path).is_relative_to(self._top) or (wild and ".." in wild[0]):
            raise UnprovedError(NOT_PLAIN)
        return path.lower().rstrip("/") + "/"
