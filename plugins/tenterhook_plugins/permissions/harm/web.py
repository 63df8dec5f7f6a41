"""Requests that tell a web service to destroy something."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import pairwise

from tenterhook.shell import Command

from ..rules import Finding
from . import databases
from .verbs import DESTROYING, does_harm, first_verb, words_of

CLIENTS = {"curl", "wget", "http", "curlie", "grpcurl"}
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
EVERYDAY = {"reset", "remove", "forget", "flush", "drop"}


def is_api_call(command: Command) -> bool:
    """`gh api`, `az rest` and their like."""
    return command.operands[:1] in (("api",), ("rest",), ("curl",))


def findings(command: Command) -> Iterator[Finding]:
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
        yield Finding("http-delete", command.source, cause)


def _method(command: Command) -> str | None:
    given = [word for option, word in pairwise(command.args) if option in METHOD_OPTIONS]
    for word in (*command.values(*METHOD_OPTIONS), *given, *command.operands[:1]):
        if word.upper() in ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"):
            return word.upper()
    return None


def shown_address(address: str) -> str:
    """Without a password or a token."""
    return re.sub(r"(?<=//)[^/@]*@|\?.*", "", address)


def harm_of_request(method: str, address: str) -> str | None:
    shown = shown_address(address)
    if method == "DELETE":
        return f"sends DELETE to {shown}"
    path = shown.rpartition("://")[2].partition("/")[2]
    action = words_of(path.rstrip("/").rpartition("/")[2])
    is_final = first_verb(action) in DESTROYING - EVERYDAY and does_harm(action)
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
    return databases.harm_of(statement) if databases.looks_like_sql(statement) else None
