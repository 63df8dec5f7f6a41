"""The rules about text that is run as a program: downloads, SQL, inline Python and Node, and the unknown."""

from __future__ import annotations

import re
from collections.abc import Iterator

from tenterhook.shell import DOWNLOAD, Command

from .finding import Finding

SQL_CLIENTS = {"psql", "mysql", "sqlite3", "duckdb", "sqlcmd", "sqlplus", "usql", "cqlsh", "snowsql", "bq"}
SQL_CLIENTS |= {"cockroach", "clickhouse", "clickhouse-client"}
SQL_SUBCOMMANDS = {"manage.py": "dbshell", "rails": "dbconsole", "prisma": "db"}
INTERPRETERS = {"python", "node", "perl", "ruby", "php"}

# What is only text in each language. An unclosed one runs to the end, which keeps the search linear.
_STRINGS = r"""'(?:[^'\\\n]|\\.)*+'?|"(?:[^"\\\n]|\\.)*+"?"""
_BLOCK_COMMENT = r"/\*[\s\S]*?(?:\*/|\Z)"
SQL_TEXT = r"""(?m)'[^']*'?|"[^"]*"?|--.*|^[ \t]*[\\.#].*|""" + _BLOCK_COMMENT
# Where a statement that really runs may start.
SQL_BREAK = r"(?m);|^go$|\bdo\s+\$\w*\$\s*begin\b|\bexplain\s+analyze\b"
PYTHON_TEXT = r"""('''|\"\"\")[\s\S]*?(?:\1|\Z)|#.*|""" + _STRINGS
NODE_TEXT = r"""["'](recursive)["']|`[^`]*`?|(?<![\\:])//.*|""" + f"{_BLOCK_COMMENT}|{_STRINGS}"


def findings(command: Command) -> Iterator[Finding]:
    return (Finding(rule, command.source) for rule in _broken_rules(command))


def _broken_rules(command: Command) -> Iterator[str]:
    family = command.family
    if command.code is not None:
        yield from _interpreted(family, command.code)
    elif family in SQL_CLIENTS or SQL_SUBCOMMANDS.get(family) in command.args:
        # Each client has its own option for statements, but only a statement has several words.
        if any(_destroys_data(text) for text in command.inputs if len(text.split(maxsplit=1)) > 1):
            yield "database"
    elif family == "redis-cli":
        lines = command.operands[:1] or (command.stdin or "").splitlines()
        if any(line.lstrip().lower().startswith("flush") for line in lines):
            yield "database"


def _interpreted(family: str, text: str) -> Iterator[str]:
    if family not in INTERPRETERS:
        yield "remote-code" if DOWNLOAD in text else "dynamic"
        return
    language = {"python": PYTHON_TEXT, "node": NODE_TEXT}.get(family, _STRINGS)
    code = re.sub(language, lambda match: "recursive" if match[0][1:-1] == "recursive" else "0", text)
    if DOWNLOAD in code:
        yield "remote-code"
    if family == "python" and re.search(r"\brmtree(\s*\(|\s+as\b)|map\((shutil\.)?rmtree", code):
        yield "inline-code"
    if family == "node" and _removes_recursively(code):
        yield "inline-code"


def _destroys_data(sql: str) -> bool:
    for statement in re.split(SQL_BREAK, re.sub(SQL_TEXT, " ", sql).lower()):
        # One list of words for each open parenthesis, so that a subquery's WHERE does not count outside it.
        levels: list[list[str]] = [[]]
        for word in re.findall(r"\w+|[()]", statement):
            if word == "(":
                levels.append([])
            elif word != ")":
                levels[-1].append(word)
            elif len(levels) > 1 and _is_unfiltered(levels.pop(), nested=True):
                return True
        if levels[0][:1] in (["drop"], ["truncate"]) or _is_unfiltered(levels[0], nested=False):
            return True
    return False


def _is_unfiltered(words: list[str], nested: bool) -> bool:
    if words[:1] == ["with"] and not {"select", "insert"}.intersection(words):
        return "where" not in words and ("delete" in words or "update" in words)
    changes_rows = words[:1] in (["delete"], ["update"]) and (not nested or "from" in words or "set" in words)
    return changes_rows and "where" not in words


def _removes_recursively(code: str) -> bool:
    removing: list[bool] = []  # for each open parenthesis, whether it is within a call of rm or rmdir
    for token in re.findall(r"\brm(?:dir)?(?:Sync)?\s*\(|[()]|\brecursive\b(?!\s*:\s*false)", code):
        if token == ")":
            del removing[-1:]
        elif token != "recursive":
            removing.append(token != "(" or removing[-1:] == [True])
        elif removing[-1:] == [True]:
            return True
    # The options may also be set up beforehand, and passed by name.
    return bool(
        re.search(r"=\s*\{[^{}]*\brecursive\s*:\s*true", code) and re.search(r"\brm(dir)?(Sync)?\s*\(", code)
    )
