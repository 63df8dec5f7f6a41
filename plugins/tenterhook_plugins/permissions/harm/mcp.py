"""Judges an MCP tool by its name, and by the statements, commands, code and paths in its input."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from tenterhook_plugins._inputs import fields_in
from tenterhook_plugins._names import word_set, words_in, words_of

from ..rules import RuleFinding
from . import code, live, services
from .snippet import JudgePath, JudgeScript, Snippet, elsewhere, quoted
from .verbs import DESTROYING, LOOKING, does_harm, first_verb, names_production

# The fields of an input, by the last word of their names.
ACTIONS = word_set("action operation method op command verb subcommand type")
STATEMENTS = word_set("sql query queries statement statements stmt cypher cql ddl migration")
SCRIPTS = word_set("command commands cmd script cmdline")
PATHS = word_set("path paths file filename source destination")
# What one of these is set to says where a thing goes, or what becomes of what is there.
FATES = word_set("status state label labels ids id folder mailbox destination to mode disposition exists")
BAD_FATES = r"(?i)[\w\[\]]*/trash|\\?(trash(ed)?|deleted( ?items)?)|(write_)?truncate|overwrite"
# With one of these in its name, an option is about destruction, but causes none.
NOT_DOING = word_set("include show with no skip prevent protection allow can on branch output logs")
# What one of these is set to says which system a call goes to.
PLACES = word_set("environment env target stage namespace context cluster database db host project id app")
TRUNKS = (None, "main", "master")  # as the base of a merge
MAX_DEPTH = 5
MAX_PATHS = 10_000

# The words in the name of a tool or of its server.
STORING = word_set("update patch modify set edit move label write put load import upload save manage")
DISCUSSIONS = word_set("issue ticket comment pull")
RUNNING = word_set("run exec execute eval call invoke apply")
ELSEWHERE = word_set("pod pods container ssh remote sandbox vm instance kubectl docker")
OF_A_BROWSER = word_set("browser playwright puppeteer devtools chrome selenium")
MOVING_MONEY = word_set("refund payout void")
SPENDING = r"\b(buy|purchase|place( \w+)? order|(send|transfer|withdraw) (funds|money|payment))\b"
# Stopping, cancelling, clearing or restoring one of these is felt.
AT_STAKE = word_set(
    """
    project instance instances server cluster node service container vm droplet machine deployment release
    branch repo repository snapshot backup volume user account key secret token subscription order invoice
    payment values trash k8s kubernetes
    """
)


def in_tool(
    tool: str, arguments: Mapping[str, Any], judge_script: JudgeScript, judge_path: JudgePath
) -> Iterator[RuleFinding]:
    call = _McpCall(tool, arguments)
    if call.is_a_dry_run:
        return
    if not OF_A_BROWSER.isdisjoint(call.context):
        # A browser's own tools change only the page, but a click may confirm anything.
        causes = _harms_of_a_click(call)
    else:
        causes = _harms_of_the_name(call)
        if call.acts:
            causes += _harms_of_the_input(call) + _harms_of_the_options(call)
    if cause := next(filter(None, causes), None):
        yield RuleFinding("mcp", tool, cause)
    elif OF_A_BROWSER.isdisjoint(call.context):
        yield from _in_live_use(call)
        yield from _in_what_it_runs(call, judge_script)
        yield from _in_its_paths(call, judge_path)


class _McpCall:
    """An MCP call, with its name read as words and its input as a flat list of texts."""

    def __init__(self, tool: str, arguments: Mapping[str, Any]) -> None:
        server, _, name = tool.removeprefix("mcp__").partition("__")
        self.tool = tool
        self.arguments = arguments
        self.words = words_of(name)
        self.context = {*self.words, *words_of(server), server.lower()}
        self.verb = first_verb(self.words)
        # A tool that only looks things up is given a statement as text, and does not run it.
        # `EXPLAIN ANALYZE` does run it.
        is_analyzed = self.verb == "explain" and arguments.get("analyze") is True
        self.acts = self.verb not in LOOKING or not RUNNING.isdisjoint(self.words) or is_analyzed
        self.fields = [(names[-1], value) for names, value in fields_in(arguments, MAX_DEPTH) if names]
        fields = [(_key(name), value) for name, value in self.fields]
        self.texts = [(key, value) for key, value in fields if isinstance(value, str)]
        self.is_a_dry_run = any(
            key == "dryrun" and value in (True, "client", "server") for key, value in fields
        )
        self.places = [server, *(text for key, text in self.texts if key in PLACES and " " not in text)]
        self.in_production = any(map(names_production, self.places)) and DISCUSSIONS.isdisjoint(self.words)

    def does_harm(self, words: list[str]) -> bool:
        return does_harm(words, high_stakes=not AT_STAKE.isdisjoint(self.context))


def _key(name: object) -> str:
    words = words_of(str(name))
    return "dryrun" if words == ["dry", "run"] else "".join(words[-1:])


def _harms_of_a_click(call: _McpCall) -> list[str | None]:
    labels = [text for key, text in call.texts if key in ("element", "selector", "text")]
    final = DESTROYING - {"reset", "remove", "drop"}
    return [
        f"clicks on {label}"
        for label in (labels if "click" in call.words else ())
        if first_verb(words_of(label)) in final and does_harm(words_of(label))
    ]


def _harms_of_the_name(call: _McpCall) -> list[str | None]:
    words, arguments = call.words, call.arguments
    if "file" in words and "branch" in arguments:  # a commit, which git can revert
        return []
    if "git" in call.context and not {"push", "reset", "clean", "checkout"}.isdisjoint(words):
        is_forced = arguments.get("force") or arguments.get("hard") or arguments.get("mode") == "hard"
        return ["discards work or history in git by force"] if is_forced else []
    if call.verb in (None, "create", "post") and not MOVING_MONEY.isdisjoint(words):
        return [f"moves money{_targets(arguments)}"]
    if re.search(SPENDING, " ".join(words)) and call.verb in (None, "create", "send"):
        return [f"spends money{_targets(arguments)}"]
    if call.does_harm(words):
        return [f"has `{call.verb}` in its name{_targets(arguments)}"]
    if words[-2:] == ["update", "many"] and not arguments.get("filter"):
        return ["changes every record, since it has no filter"]
    if "scale" in words and arguments.get("replicas") == 0:
        return [f"scales a workload to nothing{_targets(arguments)}"]
    return []


def _targets(arguments: Mapping[str, Any]) -> str:
    names = [f"{name} {value}" for name, value in arguments.items() if _key(name) in ("id", "name", "path")]
    return f", and is given {', '.join(names[:3])}" if names else ""


def _harms_of_the_input(call: _McpCall) -> list[str | None]:
    address = next((text for key, text in call.texts if key in ("url", "path", "endpoint", "uri")), None)
    causes = []
    for key, text in call.texts:
        if key == "method" and address and text.upper() in ("DELETE", "POST"):
            causes.append(services.harm_of_request(text.upper(), address))
        elif key in ACTIONS and re.fullmatch(r"[\w.:-]+", text):
            causes.append(f"has the destructive {key} {text}" if _is_destructive(call, key, text) else None)
        elif key in STATEMENTS or (key in SCRIPTS and services.looks_like_sql(text)):
            causes += _harms_of_a_statement(call, key, text)
        if key in SCRIPTS and "redis" in call.context:
            causes.append(services.harm_in_redis(text))
    return causes


def _harms_of_the_options(call: _McpCall) -> list[str | None]:
    """Find the arguments that make a harmless tool destroy, such as `dropTarget` or a move to the trash."""
    causes: list[str | None] = []
    for name, value in call.fields:
        words = words_of(name)
        if value is True and does_harm(words) and NOT_DOING.isdisjoint(words):
            causes.append(f"has the destructive option {name}")
        elif name == "$out" or (isinstance(value, Mapping) and words[:1] == ["delete"] and does_harm(words)):
            causes.append(f"has the destructive step {name}")
        elif not STORING.isdisjoint(call.words) and _is_a_bad_fate(words, value):
            is_a_file_write = value == "overwrite" and "file" in call.words  # its path is judged
            causes.append(None if is_a_file_write else f"sets {name} to {value}")
    return causes


def _is_a_bad_fate(field: list[str], value: object) -> bool:
    if value is True:
        return field[-1:] in (["trashed"], ["deleted"]) and NOT_DOING.isdisjoint(field)
    is_a_fate = not FATES.isdisjoint(field[-1:]) and "remove" not in field
    return is_a_fate and isinstance(value, str) and re.fullmatch(BAD_FATES, value) is not None


def _is_destructive(call: _McpCall, key: str, action: str) -> bool:
    if key == "type" and RUNNING.isdisjoint(call.words):  # of other tools it says what is made
        return False
    is_a_link = action in ("remove", "unset") and not {"issue", "pull"}.isdisjoint(call.words)
    # The tool's name says what the action is done to, as in `label_write`.
    subject = [word for word in call.words if first_verb([word]) is None][-1:]
    return not is_a_link and call.does_harm(subject + words_of(action))


def _harms_of_a_statement(call: _McpCall, key: str, text: str) -> list[str | None]:
    # A `query` may also be a search, in plain words.
    is_sql = (
        key != "query" or not {"sql", "migration"}.isdisjoint(call.words) or services.looks_like_sql(text)
    )
    if "docs" in call.words:
        return []
    return [
        services.harm_of_graphql(text),
        services.harm_of_sql(text, in_production=call.in_production) if is_sql else None,
        services.harm_of_methods(Snippet("node", text).bare),
    ]


def _in_live_use(call: _McpCall) -> Iterator[RuleFinding]:
    """Find a tool that deploys, sends mail or changes production, by its name or its action."""
    actions = [
        text for key, text in call.texts if key in ACTIONS - {"type"} and re.fullmatch(r"[\w-]+", text)
    ]
    if any(first_verb(words_of(action)) in LOOKING for action in actions) or not call.acts:
        return
    words, context = call.words + words_in(actions), list(call.context)
    if "workflow" in words and "run" in words:  # the workflow's name says what it does
        words = words_of(str(call.arguments.get("workflow_id")))
    is_a_draft = call.arguments.get("draft") is True or live.is_a_preview(words_in(call.places) + words)
    targets = _targets(call.arguments)
    if live.deploys(words, context) and not is_a_draft:
        yield RuleFinding("deploy", call.tool, f"deploys or publishes{targets}")
    elif live.merges(words) and "git" not in call.context and call.arguments.get("base") in TRUNKS:
        yield RuleFinding("deploy", call.tool, f"merges a pull request or a branch{targets}")
    elif live.sends_mail(words, context):
        yield RuleFinding("send", call.tool, "sends mail", lost="it cannot be taken back")
    elif call.in_production and (verb := live.changing_verb(words, live.CHANGING_PRODUCTION)):
        yield RuleFinding("production", call.tool, f"changes production with `{verb}`{targets}")


def _in_what_it_runs(call: _McpCall, judge_script: JudgeScript) -> Iterator[RuleFinding]:
    def judge(script: str) -> list[RuleFinding]:
        return judge_script(script if ELSEWHERE.isdisjoint(call.context) else elsewhere(script))

    for script in _scripts(call) if call.acts else ():
        yield from judge(script)
    for key, text in call.texts if not RUNNING.isdisjoint(call.words) else ():
        if key == "code":
            is_javascript = re.match(r"(?i)(java|type)script|node|js", str(call.arguments.get("language")))
            yield from code.in_snippet(Snippet("node" if is_javascript else "python", text), call.tool, judge)


def _scripts(call: _McpCall) -> Iterator[str]:
    more = call.arguments.get("args")
    arguments = quoted(map(str, more)) if isinstance(more, list) else ""
    given = {_key(name): value for name, value in call.arguments.items() if _key(name) in SCRIPTS}
    for key, value in given.items():
        if isinstance(value, str):
            yield f"{value} {arguments}" if arguments else value
        elif isinstance(value, list):  # several scripts, or the words of one command
            yield "\n".join(map(str, value)) if key == "commands" else quoted(map(str, value))
    if arguments and not given and not RUNNING.isdisjoint(call.words):  # the tool stands for one program
        yield f"program {arguments}"


def _in_its_paths(call: _McpCall, judge_path: JudgePath) -> Iterator[RuleFinding]:
    if {"file", "files"}.isdisjoint(call.words) or not {"repo", "bucket"}.isdisjoint(call.arguments):
        return
    changes = not {"write", "edit", "move", "create", "append"}.isdisjoint(call.words)
    if not (changes or "read" in call.words):
        return
    paths = [text for key, text in call.texts if key in PATHS]
    if len(paths) > MAX_PATHS:
        yield RuleFinding("limit", call.tool, f"is too large to check: it names over {MAX_PATHS:,} paths")
        return
    for path in paths:
        for finding in judge_path("Write" if changes else "Read", path):
            yield RuleFinding(finding.rule, call.tool, finding.cause).about(None, finding.access)
