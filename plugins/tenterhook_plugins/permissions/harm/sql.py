"""What a text of SQL destroys. Its relatives, such as CQL, InfluxQL and Cypher, are read alike."""

from __future__ import annotations

import re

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
