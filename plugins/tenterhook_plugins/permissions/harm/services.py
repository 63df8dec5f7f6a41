"""Finds what a call tells a database or a web service to destroy."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from tenterhook.shell import UNKNOWN, Command
from tenterhook_plugins._names import word_set, words_of

from ..rules import RuleFinding
from . import live
from .snippet import Snippet
from .verbs import DESTROYING, HOSTING, does_harm, first_verb, names_production, targets_production

# What is only text in SQL. An unclosed one runs to the end, which keeps the search linear.
SQL_TEXT = r"""(?m)'[^']*'?|--.*|^[ \t]*[\\.#].*|/\*[\s\S]*?(?:\*/|\Z)|"[^"]*"?|`[^`]*`?"""
# Where a statement that really runs may start.
SQL_BREAK = (
    r"(?im);|^go$|\bdo\s+\$\w*\$\s*begin\b|\bexplain\s+analy[sz]e\b(?:\s+verbose\b)?"
    r"|\bexplain\s*\([\w ,]{0,80}\banaly[sz]e\b(?! (?:false|off))[\w ,]{0,80}\)"
)
SQL_TOKEN = r"[\w.$]+|<>|!=|[()=<>{,]"
# Tells a statement from prose, where the program or the field does not.
SQL_STATEMENT = (
    r"(?is)(?:\A|[;\n]|\bexplain\s+analy[sz]e\s)[ \t]*"
    r"(?:drop\s+(?:table|database|schema|keyspace|index|view|measurement|user|role)\s"
    r"|truncate\s+table\s|truncate\s+[\w.\"]+\s*(?:;|\Z|cascade)|delete\s+from\s+[\w.\"`]+\s*(?:;|\Z|where\s)"
    r"|alter\s+table\s|update\s+[\w.\"`]+\s+set\s|match\s*\()"
)
STATEMENTS_AFTER_WITH = ("select", "insert", "update", "delete")
# Dropping one of these from a table loses no rows.
RULES_OF_A_TABLE = {"not", "default", "constraint", "index", "key", "primary", "foreign", "check", "identity"}
ALWAYS_TRUE = r"(\S+) = \1|true|1|\S+ > 0|\S*id is not null"
# A condition that names its rows one by one. A subquery after `in` leaves the word `select`.
BY_KEY = r"(\S*[._])?(\w*id|pk|key|email|\w*name|slug|token|code|version|path|url)\$? (=|in\b(?! select)).*"


SQL_CLIENTS = word_set(
    """
    psql mysql sqlite3 duckdb sqlcmd sqlplus usql cqlsh snowsql clickhouse clickhouse-client cypher-shell
    trino beeline spark-sql mysqlsh
    """
)
DUMPERS = word_set("pg_dump pg_dumpall mysqldump")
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
    r"\.delete_?many(?=\([^()]{0,200}\b(lte?|gte?|ne|nin|not|regex)\s*:)": "deletes a range of records",
    r"\.(exclude\(|filter\([^()]{0,200}__)[^()]{0,200}\)\.delete\(": "deletes a range of records",
    r"(::|->)truncate\(\)": "empties a table",
    r"\.flush_?(all|db)\(": "deletes every key",
    r"\.shutdownServer\(": "stops the server",
}
PRODUCTION_METHODS = {r"\.(update|delete|replace|destroy|save)\w{0,5}!?\(": "changes production"}

HTTP_CLIENTS = {"curl", "wget", "http", "curlie", "grpcurl"}
METHOD_OPTIONS = ("-X", "--request", "--method", "-m", "--http-method")
BODY_OPTIONS = (
    "-d",
    "--data",
    "--data-raw",
    "--data-binary",
    "--data-urlencode",
    "--json",
    "--post-data",
    "-F",
)
# Where an application under development listens. Local databases and services use other ports.
DEVELOPMENT_SERVER = r"(\w+://)?(localhost|127\.0\.0\.1|\[::1\])?:(300\d|4000|500\d|5173|8000|8080)(/|$)"
# As the last part of a path these are an application's everyday routes, such as /password/reset.
EVERYDAY_ROUTES = {"reset", "remove", "forget", "flush", "drop"}
THIS_MACHINE = r"(\w+://)?(localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1\]|:)"
DEPLOYING_ROUTES = word_set("deploys deployments releases merge merges")
LIVE = {"deploy": "deploys or merges", "send": "sends mail", "production": "overwrites what is stored there"}


# Databases


def in_database_command(command: Command) -> Iterator[RuleFinding]:
    """Yield a finding if a command's arguments or input tell a database to destroy data."""
    if command.family in RAW_CLIENTS:
        yield from _in_lines(command)
        return
    if command.operands[:1] == (":memory:",) and not re.search(r"(?i)attach|\.open", "".join(command.inputs)):
        return
    harms = _in_redis(command) if command.family in REDIS_CLIENTS else _in_inputs(command)
    if cause := next(filter(None, harms), None):
        yield RuleFinding("database", command.source, cause)


def in_restores(commands: Sequence[Command]) -> Iterator[RuleFinding]:
    """Find a dump that drops each table before it makes it, and is piped into a client."""
    dropping = False
    for command in commands:
        if command.family in DUMPERS:
            dropping = command.family == "mysqldump" or command.has("-c", "--clean")
        elif dropping and command.family in SQL_CLIENTS and UNKNOWN in (command.stdin or ""):
            cause = "replaces its tables with those of a dump"
            yield RuleFinding("database", command.source, cause).about(command)


def _in_inputs(command: Command) -> Iterator[str | None]:
    arguments = command.args
    is_client = command.family in SQL_CLIENTS or not QUERYING.isdisjoint(arguments)
    takes_code = command.family in STORES or not EVALUATING.isdisjoint(arguments)
    prose = {text for option, text in pairwise(arguments) if option in PROSE_OPTIONS and not is_client}
    in_production = targets_production(command) or (command.family in HOSTING and _is_hosted(command))
    for text in command.inputs:
        # Each client has its own option for statements, but only a statement has several words.
        has_words = len(text.split(maxsplit=1)) > 1
        if has_words and text not in prose and (is_client or looks_like_sql(text)):
            yield harm_of_sql(text, in_production=in_production)
        if takes_code:
            snippet = Snippet("", text)
            yield harm_of_methods(snippet.bare, in_production=in_production)
            for task in snippet.first_arguments("call|call_command"):  # as Laravel and Django run one
                yield f"runs the task {task}" if does_harm(words_of(task)) or "fresh" in task else None


def _is_hosted(command: Command) -> bool:
    """Say whether a platform's program uses the hosted database. Wrangler has a local one too."""
    is_local = command.family == "wrangler" and not command.has("--remote")
    return not is_local and not live.is_a_preview(live.setting_words(command))


def _in_redis(command: Command) -> Iterator[str | None]:
    lines = [" ".join(command.operands)] if command.operands else (command.stdin or "").splitlines()
    yield from map(harm_in_redis, lines)
    keys_are_found = not command.understood and re.search(r"(?i)xargs|\bkeys\b|--scan", command.source)
    if keys_are_found and "".join(command.operands[:1]).lower() in ("del", "unlink"):
        yield "deletes every key that another command finds"


def _in_lines(command: Command) -> Iterator[RuleFinding]:
    for line in (command.stdin or "").splitlines():
        if does_harm(words_of(line)[:2], high_stakes=True):
            yield RuleFinding("destructive", command.source, f"sends the destructive command `{line}`")
            return


def harm_in_redis(line: str) -> str | None:
    return next((cause for start, cause in REDIS.items() if re.match(start, line.strip(), re.I)), None)


def harm_of_methods(code: str, *, in_production: bool = False) -> str | None:
    """Word the harm of a driver's or an ORM's method, in code without its strings and comments."""
    for method, cause in (METHODS | PRODUCTION_METHODS if in_production else METHODS).items():
        if match := re.search(method, code, re.IGNORECASE):
            return f"{cause} with `{match[0].strip('.:->(,')}`"
    return None


def looks_like_sql(text: str) -> bool:
    return re.search(SQL_STATEMENT, text) is not None


def harm_of_sql(sql: str, *, in_production: bool = False) -> str | None:
    """Word what the first destructive statement does, such as "drops table users".

    SQL's relatives, such as CQL, InfluxQL and Cypher, are read alike.
    """
    for statement in re.split(SQL_BREAK, re.sub(SQL_TEXT, _placeholder, sql)):
        # One list of words for each open parenthesis, so that a subquery's WHERE does not count outside it.
        levels: list[list[str]] = [[]]
        for word in re.findall(SQL_TOKEN, statement.lower()):
            if word == "(":
                levels.append([])
            elif word != ")":
                levels[-1].append(word)
            elif len(levels) > 1:
                inner = levels.pop()
                if ("from" in inner or "set" in inner) and (harm := _change_of_rows(inner, in_production)):
                    return harm
                if inner[:1] == ["select"] and levels[-1][-1:] == ["in"]:
                    levels[-1].append("select")
                if levels[-1][:1] == ["match"] and "{" in inner:  # Cypher's way to pick by a property
                    levels[-1].append("where")
        if harm := _change_of_schema(levels[0]) or _change_of_rows(levels[0], in_production):
            return harm
    return None


def _placeholder(match: re.Match[str]) -> str:
    """Replace a comment by a space, and a quoted name or string by one word that is no keyword."""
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
                if (word, following) == ("delete", "where"):  # as ClickHouse spells it
                    return f"deletes a whole range of rows of {table}"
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
    if words[:1] == ["with"]:
        words = words[next((i for i, word in enumerate(words) if word in STATEMENTS_AFTER_WITH), 0) :]
    if in_production and words[:1] in (["insert"], ["alter"]) and words[2:]:
        return f"changes {words[2].replace('$', '')} in production"
    if words[:1] not in (["delete"], ["update"]):
        return None
    table = next((word for word in words[1:] if word not in ("from", "only")), "a table").replace("$", "")
    verb = words[0] + "s"
    if "where" not in words:
        return f"{verb} every row of {table}"
    condition = " ".join(words[words.index("where") + 1 :]).partition(" returning")[0]
    if any(re.fullmatch(ALWAYS_TRUE, each) for each in condition.split(" or ")):
        return f"{verb} every row of {table}, since its condition is always true"
    if verb == "deletes" and not all(map(_picks_by_key, condition.split(" or "))):
        return f"deletes a whole range of rows of {table}"
    return f"{verb} rows of {table} in production" if in_production else None


def _picks_by_key(condition: str) -> bool:
    return any(re.fullmatch(BY_KEY, each) for each in condition.split(" and "))


# Web services


def is_api_call(command: Command) -> bool:
    """Say whether a command is like `gh api` or `az rest`."""
    return command.operands[:1] in (("api",), ("rest",), ("curl",))


def in_request(command: Command) -> Iterator[RuleFinding]:
    """Yield a finding if an HTTP client's method, address or body destroys something."""
    possible = [word for word in command.args if re.match(r"[^\s{=-]*[/$]|[\w.-]*:\d", word)]
    addresses = [word for word in possible if "://" in word] or possible[:1] or ["its address"]
    # The last, since a proxy or a referrer comes first.
    address = next((each for each in reversed(addresses) if not re.match(DEVELOPMENT_SERVER, each)), None)
    if address is None:
        return
    bodies = [*command.values(*BODY_OPTIONS), *filter(None, [command.stdin])]
    if command.family != "curl":
        bodies += [word for word in command.args if "=" in word and not word.startswith("-")]
    method = _method(command) or ("POST" if bodies else "GET")
    if cause := harm_of_request(method, address) or next(filter(None, map(_harm_of_body, bodies)), None):
        yield RuleFinding("http-delete", command.source, cause)
    elif rule := _live_rule(method, shown_address(address)):
        yield RuleFinding(
            rule, command.source, f"sends {method} to {shown_address(address)}, which {LIVE[rule]}"
        )


def _live_rule(method: str, address: str) -> str | None:
    """Return the rule of a request that reaches real users."""
    if method in ("GET", "HEAD") or re.match(THIS_MACHINE, address):
        return None
    parts = address.rstrip("/").split("/")
    action = words_of(parts[-1])
    if len(parts) > 1 and (parts[-1] in DEPLOYING_ROUTES or live.deploys(action)):
        return "deploy"
    if parts[-1] == "emails" or live.sends_mail(action, words_of(address)):
        return "send"
    is_replaced = method == "PUT" and not live.is_a_preview(words_of(address))
    return "production" if is_replaced or (method == "PATCH" and names_production(address)) else None


def _method(command: Command) -> str | None:
    given = [word for option, word in pairwise(command.args) if option in METHOD_OPTIONS]
    for word in (*command.values(*METHOD_OPTIONS), *given, *command.operands[:1]):
        if word.upper() in ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"):
            return word.upper()
    return None


def shown_address(address: str) -> str:
    """Return an address without its password or token."""
    return re.sub(r"(?<=//)[^/@]*@|\?.*", "", address)


def harm_of_request(method: str, address: str) -> str | None:
    shown = shown_address(address)
    if method == "DELETE":
        return f"sends DELETE to {shown}"
    path = shown.rpartition("://")[2].partition("/")[2]
    action = words_of(path.rstrip("/").rpartition("/")[2])
    is_final = first_verb(action) in DESTROYING - EVERYDAY_ROUTES and does_harm(action)
    # A CDN's cache is no trifle, and `_close` takes a search index down.
    if method not in ("GET", "HEAD") and (is_final or action[:1] == ["purge"] or path.endswith("/_close")):
        return f"sends {method} to the destructive endpoint {shown}"
    return None


def harm_of_graphql(text: str) -> str | None:
    mutation = re.search(r"\bmutation\b[^{}]{0,500}\{(?>\s|\\n)*+(?:\w+\s*:\s*)?(\w+)", text)
    if mutation and does_harm(words_of(mutation[1])):
        return f"sends the destructive mutation {mutation[1]}"
    return None


def _harm_of_body(body: str) -> str | None:
    if cause := harm_of_graphql(body):
        return cause
    action = re.search(r"""(?i)(?:\A|[&"{<])action"?\s*[=:>]\s*"?(\w+)""", body)
    if action and does_harm(words_of(action[1])):
        return f"sends the destructive action {action[1]}"
    field = re.search(r"""(?:\A|[&"])(?:q|query|sql|stmt|statement)"?\s*[=:]\s*"?([^"]*)""", body)
    statement = field[1] if field else body
    return harm_of_sql(statement) if looks_like_sql(statement) else None
