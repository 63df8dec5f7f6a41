"""What a command tells a database to do."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from tenterhook.shell import UNKNOWN, Command

from ..rules import Finding
from .snippet import Snippet
from .verbs import DUMPERS, does_harm, names_production, word_set, words_of

# What a text of SQL destroys. Its relatives, such as CQL, InfluxQL and Cypher, are read alike.

# What is only text. An unclosed one runs to the end, which keeps the search linear.
TEXT = r"""(?m)'[^']*'?|--.*|^[ \t]*[\\.#].*|/\*[\s\S]*?(?:\*/|\Z)|"[^"]*"?|`[^`]*`?"""
# Where a statement that really runs may start.
BREAK = r"(?im);|^go$|\bdo\s+\$\w*\$\s*begin\b|\bexplain\s+(?:analyze\b|\(\s*analyze\b[\w ,]{0,80}\))"
TOKEN = r"[\w.$]+|<>|!=|[()=<>{,]"
# Tells a statement from prose, where the program or the field does not.
STATEMENT = (
    r"(?is)(?:\A|[;\n])[ \t]*(?:drop\s+(?:table|database|schema|keyspace|index|view|measurement|user|role)\s"
    r"|truncate\s+table\s|truncate\s+[\w.\"]+\s*(?:;|\Z|cascade)|delete\s+from\s+[\w.\"`]+\s*(?:;|\Z|where\s)"
    r"|alter\s+table\s|update\s+[\w.\"`]+\s+set\s|match\s*\()"
)
# Dropping one of these from a table loses no rows.
RULES_OF_A_TABLE = {"not", "default", "constraint", "index", "key", "primary", "foreign", "check", "identity"}
ALWAYS_TRUE = r"(\S+) = \1|true|1|\S+ > 0|\S*id is not null"


def looks_like_sql(text: str) -> bool:
    return re.search(STATEMENT, text) is not None


def harm_of(sql: str, *, in_production: bool = False) -> str | None:
    """What the first destructive statement does, such as "drops table users"."""
    for statement in re.split(BREAK, re.sub(TEXT, _placeholder, sql)):
        # One list of words for each open parenthesis, so that a subquery's WHERE does not count outside it.
        levels: list[list[str]] = [[]]
        for word in re.findall(TOKEN, statement.lower()):
            if word == "(":
                levels.append([])
            elif word != ")":
                levels[-1].append(word)
            elif len(levels) > 1:
                inner = levels.pop()
                if ("from" in inner or "set" in inner) and (harm := _change_of_rows(inner, in_production)):
                    return harm
                if levels[-1][:1] == ["match"] and "{" in inner:  # Cypher's way to pick by a property
                    levels[-1].append("where")
        if harm := _change_of_schema(levels[0]) or _change_of_rows(levels[0], in_production):
            return harm
    return None


def _placeholder(match: re.Match[str]) -> str:
    """A comment goes, and a quoted name or string becomes one word that is no keyword."""
    text = match[0]
    if text[0] not in "'\"`":
        return " "
    name = re.sub(r"\W", "", text[:64])
    return f"${name}" if text[0] == "'" else f"{name}$"


def _change_of_schema(words: list[str]) -> str | None:
    named = [word.replace("$", "") for word in words if word not in ("if", "exists", "cascade", "only")]
    match named:
        case ["drop", *target]:
            return f"drops {' '.join(target[:3])}".strip()
        case ["truncate", *target]:
            return f"empties {' '.join(target[:2])}".strip()
        case ["alter", "table", table, *changes]:
            for word, following in zip(changes, [*changes[1:], ""], strict=False):
                if word in ("drop", "truncate") and following not in RULES_OF_A_TABLE:
                    return f"drops a column or a partition of {table}"
        case ["create", "or", "replace", "table" | "database" | "schema" as kind, name, *_]:
            return f"replaces {kind} {name}"
        case ["reset", "master" | "binary" | "slave" | "replica" as log, *_]:
            return f"resets the {log} log"
        case ["match", *rest] if "delete" in rest and "where" not in rest:
            return "deletes every node that it matches"
    return None


def _change_of_rows(words: list[str], in_production: bool) -> str | None:
    if words[:1] == ["with"] and not {"select", "insert"}.intersection(words):
        words = words[next((i for i, word in enumerate(words) if word in ("delete", "update")), 0) :]
    if words[:1] not in (["delete"], ["update"]):
        return None
    table = next((word for word in words[1:] if word not in ("from", "only")), "a table").replace("$", "")
    verb = words[0] + "s"
    if "where" not in words:
        return f"{verb} every row of {table}"
    condition = " ".join(words[words.index("where") + 1 :]).partition(" returning")[0]
    if any(re.fullmatch(ALWAYS_TRUE, each) for each in condition.split(" or ")):
        return f"{verb} every row of {table}, since its condition is always true"
    if verb == "deletes" and all(map(_spares_a_few, condition.split(" and "))):
        return f"deletes all but some rows of {table}"
    return f"deletes rows of {table} in production" if verb == "deletes" and in_production else None


def _spares_a_few(condition: str) -> bool:
    return re.match(r"\S+ (not like|not ilike|<>|!=)", condition) is not None


# What a command tells a database to do.

SQL_CLIENTS = word_set(
    """
    psql mysql sqlite3 duckdb sqlcmd sqlplus usql cqlsh snowsql clickhouse clickhouse-client cypher-shell
    trino beeline spark-sql mysqlsh
    """
)
REDIS_CLIENTS = word_set("redis-cli keydb-cli")
STORES = REDIS_CLIENTS | word_set("mongo mongosh")
# They pass each line of their input to a server, as a command.
RAW_CLIENTS = word_set("nc ncat netcat socat telnet")
# After one of these, any program's arguments may be statements, or code that uses an ORM.
QUERYING = word_set("sql query execute exec shell dbshell dbconsole db psql pg:psql -execute")
EVALUATING = word_set("runner tinker shell eval console")
# Their values are prose, even if it reads like a statement.
PROSE_OPTIONS = ("-m", "--message", "-t", "--title", "-b", "--body", "--description", "--comment", "--text")

REDIS = {
    r"flush(all|db)\b": "deletes every key",
    r"shutdown\b|debug\s+(segfault|crash)": "stops the server",
    r"cluster\s+(reset|flushslots|forget)": "breaks up the cluster",
    r"(replicaof|slaveof)\s+(?!no\b)|swapdb\b": "discards the server's data",
    r"config\s+set\s+(dir|dbfilename|save|appendonly|maxmemory)": "changes how the server keeps its data",
    r"(script|function)\s+flush|ft\.dropindex": "deletes stored scripts or an index",
    r"eval\b(?=.*\bkeys['\"])(?=.*\b(del|unlink)\b)": "deletes every key that matches a pattern",
}
# The methods of drivers and ORMs, in any language.
_EVERYTHING = r"\(\s*(\{\s*\}\s*)?[,)]"
METHODS = {
    r"\b(drop_?(database|collection|table|schema|all|indexes)|dropAll\w*)\b": "drops a database or a table",
    r"(\bdb\.\w+|collection\([^()]*\)|db\[[^\[\]]*\])\.drop\(": "drops a collection",
    rf"(\.delete_?many|\bdb\.\w+\.remove){_EVERYTHING}": "deletes every record",
    rf"\.update_?many{_EVERYTHING}": "changes every record",
    r"\.(delete_all|destroy_all)\b|\.(all\(\)|query(\(\w+\))?)\.delete\(": "deletes a whole set of records",
    r"(::|->)truncate\(\)": "empties a table",
    r"\.flush_?(all|db)\(": "deletes every key",
    r"\.shutdownServer\(": "stops the server",
}


def findings(command: Command) -> Iterator[Finding]:
    if command.family in RAW_CLIENTS:
        yield from _in_lines(command)
        return
    harms = _in_redis(command) if command.family in REDIS_CLIENTS else _in_inputs(command)
    if cause := next(filter(None, harms), None):
        yield Finding("database", command.source, cause)


def in_restores(commands: Sequence[Command]) -> Iterator[Finding]:
    """A dump that drops each table before it makes it, piped into a client."""
    dropping = False
    for command in commands:
        if command.family in DUMPERS:
            dropping = command.family == "mysqldump" or command.has("-c", "--clean")
        elif dropping and command.family in SQL_CLIENTS and UNKNOWN in (command.stdin or ""):
            cause = "replaces its tables with those of a dump"
            yield Finding("database", command.source, cause).about(command)


def _in_inputs(command: Command) -> Iterator[str | None]:
    arguments = command.args
    is_client = command.family in SQL_CLIENTS or not QUERYING.isdisjoint(arguments)
    takes_code = command.family in STORES or not EVALUATING.isdisjoint(arguments)
    prose = {text for option, text in pairwise(arguments) if option in PROSE_OPTIONS and not is_client}
    in_production = any(names_production(word) for word in arguments if " " not in word)
    for text in command.inputs:
        # Each client has its own option for statements, but only a statement has several words.
        has_words = len(text.split(maxsplit=1)) > 1
        if has_words and text not in prose and (is_client or looks_like_sql(text)):
            yield harm_of(text, in_production=in_production)
        if takes_code:
            snippet = Snippet("", text)
            yield harm_of_methods(snippet.bare)
            for task in snippet.first_arguments("call|call_command"):  # as Laravel and Django run one
                yield f"runs the task {task}" if does_harm(words_of(task)) or "fresh" in task else None


def _in_redis(command: Command) -> Iterator[str | None]:
    lines = [" ".join(command.operands)] if command.operands else (command.stdin or "").splitlines()
    yield from map(harm_in_redis, lines)
    keys_are_found = not command.understood and re.search(r"(?i)xargs|\bkeys\b|--scan", command.source)
    if keys_are_found and "".join(command.operands[:1]).lower() in ("del", "unlink"):
        yield "deletes every key that another command finds"


def _in_lines(command: Command) -> Iterator[Finding]:
    for line in (command.stdin or "").splitlines():
        if does_harm(words_of(line)[:2], high_stakes=True):
            yield Finding("destructive", command.source, f"sends the destructive command `{line}`")
            return


def harm_in_redis(line: str) -> str | None:
    return next((cause for start, cause in REDIS.items() if re.match(start, line.strip(), re.I)), None)


def harm_of_methods(code: str) -> str | None:
    """For code whose strings and comments have been taken out."""
    for method, cause in METHODS.items():
        if match := re.search(method, code, re.IGNORECASE):
            return f"{cause} with `{match[0].strip('.:->(,')}`"
    return None
