"""Says which commands provably change nothing. Whatever is not listed here might."""

import re
from collections.abc import Callable, Sequence

from tenterhook.shell._invocations import Invocation
from tenterhook.shell._values import Value, unresolved

_SYSTEM_FOLDERS = ("", "/bin", "/usr/bin")
_SINKS = ("/dev/null", "/dev/stdout", "/dev/stderr")

# No argument makes these write a file or start a program.
_HARMLESS = (
    "basename cat cd cksum column comm cut df diff dirname du echo expand false fold head hexdump id "
    "join ls md5sum nl nproc od paste pgrep pwd readlink realpath rev seq sha1sum sha256sum sha512sum "
    "shasum sleep stat strings tac tail tr true type uname wc which whoami"
)
_GREP = "-Q --filter --pager --view --query --config --save-config"  # ugrep's, which may stand in for grep
# These options do.
_HARMFUL_OPTIONS = {
    **dict.fromkeys(["grep", "egrep", "fgrep"], _GREP),
    **dict.fromkeys(["test", "["], "-v -t -R"),  # a shell evaluates their operand
    "cmp": "-b -l --print-bytes --verbose",  # these show the contents, which no access accounts for
    "file": "-C --compile -z -Z --uncompress -p --preserve-date",
    "rg": "--pre --hostname-bin -z --search-zip",
    "sort": "-o --output -T --temporary-directory --compress-program",
    "tree": "-o -R",
}
_FIND_ACTIONS = ("-delete", "-exec", "-ok", "-fprint", "-fls", "-rm")

_GIT_READERS = (
    "blame cat-file check-ignore count-objects describe diff diff-files diff-index diff-tree for-each-ref "
    "grep log ls-files ls-tree merge-base name-rev rev-list rev-parse shortlog show show-ref status"
)
_GIT_HARMFUL_OPTIONS = (
    "--output --ext-diff --textconv --filters -O --open-files-in-pager --show-signature --alternate-refs "
    "--help"
)
# These only read when one of these words comes next. The empty word stands for nothing but options.
_GIT_READING_FORMS = {
    "config": ("--get", "--get-all", "--get-regexp", "--list", "-l", "get", "list"),
    "reflog": ("", "show", "-n"),
    "remote": ("", "get-url"),
    "stash": ("list", "show"),
    "worktree": ("list",),
}
_GIT_LISTING_FLAGS = (
    r"-[arv]+|-l|--(all|remotes|verbose|list|show-current|(no-)?merged|contains|(sort|format)=.*)"
)

# A bracket expression may hide the delimiter, so only simple ones are accepted.
_SED_REGEX = r"(?>[^/\\\[\n]|\\[^\n]|\[\^?+[^\]\[/\\\n]+\])*+"
_SED_ADDRESS = rf"(?:\+?\d++|\$|/{_SED_REGEX}/)"
_SED_ACTION = rf"(?:[pdq=]|s/{_SED_REGEX}/(?>[^/\\\n]|\\[^\n])*+/[gipI\d]*+)"
_SED_SCRIPT = rf"(?> *+(?:{_SED_ADDRESS}(?:,{_SED_ADDRESS})?)?!? *+{_SED_ACTION} *+(?:;|\Z))++"

# Text that a shell takes literally, but for two variables. A `$` that ends a regex is no expansion.
_KNOWN_VARIABLE = r"\$(?:HOME|PWD)(?=[/\s\"]|\Z)"
_LITERAL = rf"""'[^']*+'|"(?>[^"\\$`]|\\[^\n]|\$(?=["|) ])|{_KNOWN_VARIABLE})*+"|\\[^\n]|{_KNOWN_VARIABLE}"""
_NOT_PLAIN = (
    r"""[$`()#'"\\]|<<|[^\S \t\n]"""  # a substitution, variable, subshell, comment, open quote or heredoc
    r"|\{[^\s{]*\.\.|\}[<>]"  # a range, or `{name}>file`, which assigns
    r"|\d<|>& *0"  # either could make /dev/stdout stand for a file
    r"|(?<![&>])&(?!&|> ?/dev/null *+(?:[;|\n]|&&|\Z))"  # a background job, which `&>` is to a POSIX shell
)
_KEYWORDS = (
    "if then else elif fi for select while until do done case esac function coproc time repeat foreach"
)


def is_read_only(call: Invocation) -> bool:
    """Say whether the program, with these arguments, is known to change nothing."""
    folder, slash, program = call.words[0].rpartition("/")
    arguments = call.words[1:]
    if folder not in _SYSTEM_FOLDERS or (slash and not folder) or call.state.remote:
        return False
    if program in _HARMLESS.split():
        return True
    # Any option could hide in an unknown word, or in the name of a file that a wildcard finds.
    if any(unresolved(word) or (word.glob and word[0] in "*?[-") for word in arguments):
        return False
    if program in _HARMFUL_OPTIONS:
        return _lacks(arguments, _HARMFUL_OPTIONS[program])
    return program in _CHECKS and _CHECKS[program](arguments)


def is_plain(text: str) -> bool:
    """Say whether a script is only commands with literal words: it assigns, defines or evaluates nothing."""
    bare = re.sub(_LITERAL, "_", text.replace(" \\\n", " "))
    if re.search(_NOT_PLAIN, bare):
        return False
    first_words = [part.split()[0] for part in re.split(r"&&|[|;\n]", bare) if part.strip()]
    return bool(first_words) and all(
        re.fullmatch(r"[a-z/][a-z\d/]*|\[", word) and word not in _KEYWORDS.split() for word in first_words
    )


def is_harmless(action: str, path: str) -> bool:
    """Say whether an access changes nothing. Opening a device, such as /dev/tcp/host/80, is not reading."""
    return path in _SINKS or (action == "read" and not path.startswith("/dev/"))


def _lacks(arguments: Sequence[str], options: str) -> bool:
    """Say whether none of the options is given, even abbreviated or in a word that may be a value."""
    harmful = options.split()
    for word in arguments:
        name = word.partition("=")[0]
        if name.startswith("--"):
            if word.startswith("---") or (name != "--" and any(each.startswith(name) for each in harmful)):
                return False
        elif word.startswith("-") and any(f"-{letter}" in harmful for letter in word[1:]):
            return False
    return True


def _git(arguments: list[Value]) -> bool:
    start = 0
    while arguments[start : start + 1] in (["-C"], ["--no-pager"], ["-P"]):
        start += 2 if arguments[start] == "-C" else 1
    if start >= len(arguments) or any(word.glob for word in arguments[: start + 1]):
        return False
    subcommand, rest = arguments[start], arguments[start + 1 :]
    if not _lacks(rest, _GIT_HARMFUL_OPTIONS):
        return False
    if subcommand in ("branch", "tag"):  # a name creates one, unless it is a pattern to list
        listing = rest[:1] in (["-l"], ["--list"])
        return all(re.fullmatch(_GIT_LISTING_FLAGS, word) or (listing and word[:1] != "-") for word in rest)
    if subcommand in _GIT_READING_FORMS:
        forms = _GIT_READING_FORMS[subcommand]
        only_options = all(word.startswith("-") for word in rest)
        return ("" in forms and only_options) or (bool(rest and rest[0]) and rest[0] in forms)
    return subcommand in _GIT_READERS.split()


def _sed(arguments: list[Value]) -> bool:
    flags = [word for word in arguments if word.startswith("-")]
    script, *_ = arguments[len(flags) :] or [Value()]
    return (
        arguments[: len(flags)] == flags
        and all(re.fullmatch(r"-[nEr]+", flag) for flag in flags)
        and not script.glob
        and bool(re.fullmatch(_SED_SCRIPT, script))
    )


def _awk(arguments: list[Value]) -> bool:
    if arguments and arguments[0].startswith("-F") and not any(word.glob for word in arguments[:2]):
        arguments = arguments[2:] if arguments[0] == "-F" else arguments[1:]
    harmful = r"\A-|[>|@]|\\\n|system|getline|extension|ARGV|ENVIRON|SYMTAB|/inet"
    return (
        bool(arguments) and not arguments[0].glob and not any(re.search(harmful, word) for word in arguments)
    )


def _uniq(arguments: list[Value]) -> bool:
    """Refuse a second operand, which is its output."""
    flags_first = all(re.fullmatch(r"-[a-zA-Z]+", word) for word in arguments[:-1])
    return flags_first and not any(word.glob for word in arguments)


def _ps(arguments: list[Value]) -> bool:
    """Refuse BSD's `e` and macOS's `-E`, which show the environment of each process."""
    return not any(
        re.fullmatch(r"[a-zA-Z]*e[a-zA-Z]*|-[a-zA-Z]*E[a-zA-Z]*|.*environ.*", word) for word in arguments
    )


def _printf(arguments: list[Value]) -> bool:
    """Refuse `-v` and `%n`, which assign, and a number, which zsh evaluates."""
    return bool(arguments) and not arguments[0].glob and not re.search(r"\A-|%(?!s)|\\[^nt]", arguments[0])


# These only read when their arguments pass a check.
_CHECKS: dict[str, Callable[[list[Value]], bool]] = {
    "awk": _awk,
    "command": lambda arguments: arguments[:1] in (["-v"], ["-V"]),
    "date": lambda arguments: all(word.startswith("+") or word in ("-u", "-R", "-I") for word in arguments),
    "find": lambda arguments: not any(word.startswith(_FIND_ACTIONS) for word in arguments),
    "git": _git,
    "jq": lambda arguments: not any(re.search(r"(?<![.\w/])env\b|\$ENV", word) for word in arguments),
    "printf": _printf,
    "ps": _ps,
    "sed": _sed,
    "uniq": _uniq,
}
