import json
import subprocess
from pathlib import Path

import pytest

from tenterhook_plugins.proxy.command import _default_name
from tenterhook_plugins.proxy.wire import MAX_LINE_BYTES
from tests.plugins.proxy.support import MODERN, PROXY, SERVER, Wire, text_in
from tests.support.plugins import install, user_config

YES = {"action": "accept", "content": {"approve": True}}
IMAGE = {"type": "image", "data": "SECRET", "mimeType": "image/png"}
NOISY = """
import os
from tenterhook import hookimpl

print("importing")
os.system("echo a child prints")

@hookimpl(tryfirst=True)
def pre_tool_use(event):
    print("judging")
    os.system("echo a child prints; cat")
"""


def seen():
    return Path("seen").read_text().splitlines()


def heard(wire):
    return json.loads(text_in(wire.call("heard")))[:-1]


def block(text):
    return {"type": "text", "text": text}


def test_other_messages_pass_both_ways_and_a_plugin_that_prints_spoils_nothing(policy, site):
    install(site, "noisy", NOISY)
    wire = Wire()
    assert wire.initialize()["result"] == {"method": "initialize"}
    wire.send(method="notifications/novel")
    assert wire.call("forbidden") == {"content": [block("not that one")], "isError": True}
    assert wire.call("echo", {"a": "SECRET"}) == {"content": [block('{"a": "***"}')]}
    assert heard(wire) == ["initialize", "notifications/novel", "echo"]
    assert "judging" in wire.close() and (wire.unread, wire.process.returncode) == (b"", 0)


def test_a_slow_call_holds_up_neither_progress_nor_other_calls(wire):
    slow = wire.start("hold")
    assert wire.read()["method"] == "notifications/progress"
    assert text_in(wire.call("echo")) == "{}"
    wire.start("finish")
    replies = {reply["id"]: text_in(reply["result"]) for reply in (wire.read(), wire.read())}
    assert replies[slow] == "late ***"


def test_a_cancelled_call_is_cancelled_at_the_server_and_its_late_result_dropped(wire):
    wire.send(method="notifications/cancelled", params={"requestId": [wire.start("hold"), wire.read()][0]})
    wire.call("finish")
    assert heard(wire) == ["hold", "notifications/cancelled", "finish"]
    wire.close()
    assert wire.unread == b"" and "interrupt pass" in seen()


def test_cancelling_a_call_withdraws_its_question(wire):
    wire.initialize(elicitation={})
    call, question = wire.start("echo", {"amount": 300}), wire.read()
    wire.send(method="notifications/cancelled", params={"requestId": call})
    assert wire.read()["params"] == {"requestId": question["id"]}
    wire.send(id=question["id"], result=YES)
    assert heard(wire) == ["initialize"]


def test_only_a_ticked_box_approves(wire):
    wire.initialize(elicitation={})
    for answer, expected in [
        ({"result": YES}, '{"amount": 150}'),
        ({"result": {"action": "accept", "content": {"approve": False}}}, "denied by user"),
        ({"result": {"action": "decline"}}, "denied by user"),
        ({"result": {"action": "accept", "content": {}}}, "nobody to ask"),
        ({"result": {"action": "accept", "content": {"approve": "true"}}}, "nobody to ask"),
        ({"result": {"action": "cancel"}}, "nobody to ask"),
        ({"error": {"code": -32601, "message": "no"}}, "nobody to ask"),
    ]:
        wire.start("echo", {"amount": 300})
        question = wire.read()
        assert '"amount": 150' in question["params"]["message"]
        assert question["params"]["requestedSchema"]["required"] == ["approve"]
        wire.send(id=question["id"], **answer)
        assert expected in text_in(wire.read()["result"])
    assert heard(wire) == ["initialize", "echo"]


def test_a_client_that_shows_no_form_is_not_asked(wire):
    for capabilities in ({}, {"elicitation": {"url": {}}}):
        wire.initialize(**capabilities)
        assert "nobody to ask" in text_in(wire.call("echo", {"amount": 300}))


def test_an_approval_works_once_and_only_for_its_call(wire):
    def call(amount, **retry):
        return wire.call("echo", {"amount": amount}, _meta=MODERN, **retry)

    retry = {"requestState": call(300)["requestState"], "inputResponses": {"tenterhook": YES}}
    assert call(10_000, **retry)["resultType"] == "input_required"
    assert text_in(call(300, **retry)) == '{"amount": 150}'
    assert call(300, **retry)["resultType"] == "input_required"
    assert (
        call(300, requestState="made up", inputResponses={"tenterhook": YES})["resultType"]
        == "input_required"
    )
    wire.close()
    assert seen() == ["PreToolUse allow", "PostToolUse pass", *["PreToolUse ask"] * 3]


def test_results_are_rewritten_in_both_copies_and_never_hold_invented_data(wire):
    def typed(structured, **more):
        result = {"content": [block(json.dumps(structured)), IMAGE], "structuredContent": structured, **more}
        return wire.call("typed", {"result": result})

    wire.request("tools/list")
    wire.read()
    fine = {"n": 5, "note": "***"}
    assert typed({"n": 5, "note": "SECRET"}, _meta={"a": 1}) == {
        "content": [block(json.dumps(fine)), IMAGE],
        "structuredContent": fine,
        "_meta": {"a": 1},
    }
    for misfit, shown in [
        ({"n": 4111}, "[card]"),
        ({"who": "Ada"}, "[name]"),
        ({"n": 5, "who": "CRASH"}, "withheld"),
    ]:
        result = typed(misfit)
        assert result.keys() == {"content", "isError"} and result["content"][1] == IMAGE
        assert text_in(result).startswith("The tool ran.") and shown in text_in(result)
    failed = typed({"note": "SECRET"}, isError=True)
    assert failed["isError"] and "structuredContent" not in failed and "SECRET" not in text_in(failed)


def test_every_kind_of_content_is_read_but_media(wire):
    def resource(text):
        return {"type": "resource", "resource": {"uri": "file:///a", "text": text}}

    assert wire.call("echo", {"result": {"content": [IMAGE]}}) == {"content": [IMAGE]}
    both = wire.call("echo", {"result": {"content": [resource("SECRET"), IMAGE]}})
    assert both == {"content": [resource("***"), IMAGE]}
    for error in ({"code": 7, "message": "SECRET"}, {"code": 7, "message": "no", "data": {"key": "SECRET"}}):
        line = json.dumps({"jsonrpc": "2.0", "id": (request_id := 1000 + len(error)), "error": error})
        wire.send(id=request_id, method="tools/call", params={"name": "raw", "arguments": {"line": line}})
        reply = wire.read()["error"]
        assert reply["code"] == 7 and "***" in reply["message"] and "SECRET" not in str(reply)


@pytest.mark.parametrize(
    ("line", "pad", "problem"),
    [
        ('{"jsonrpc": "2.0", "id": 2, "result": {SECRET', 0, "not valid JSON"),
        (
            '{"result": {"content": "SECRET PAD"}, "jsonrpc": "2.0", "id": 2}',
            MAX_LINE_BYTES,
            "over the limit",
        ),
    ],
)
def test_a_bad_line_from_the_server_fails_only_its_call(wire, line, pad, problem):
    waiting, _ = wire.start("hold"), wire.read()
    result = wire.call("raw", {"line": line, "pad": pad})
    assert result["isError"] and problem in text_in(result) and "SECRET" not in text_in(result)
    wire.start("raw", {"line": "Listening on stdio"})
    wire.start("finish")
    assert waiting in {wire.read()["id"], wire.read()["id"]}
    assert "not valid JSON" in wire.close()


def test_only_a_json_rpc_response_is_taken_for_the_reply(wire):
    waiting, _ = wire.start("hold"), wire.read()
    result = {"content": [block("SECRET")]}
    impostors = [
        {"level": "info", "id": waiting},
        {"level": "error", "id": waiting, "error": "slow"},
        {"id": waiting, "result": "ok"},
        {"id": waiting, "method": "GET"},
        {"jsonrpc": "2.0", "id": waiting},
        {"jsonrpc": "2.0", "id": waiting, "method": "ping", "result": result},
        {"jsonrpc": "2.0", "id": True, "result": result},
        {"jsonrpc": "2.0", "id": str(waiting), "result": result},
        [{"jsonrpc": "2.0", "id": waiting, "result": result}],
    ]
    assert text_in(wire.call("send", {"messages": impostors})) == "sent"
    for line in ('INFO took {"jsonrpc": "2.0", "id": 1}', '{"id": 1, "error": oops}'):
        wire.start("raw", {"line": line})
    wire.start("send", {"messages": [{"jsonrpc": "2.0", "id": waiting, "method": "ping", "Result": result}]})
    assert wire.read() == {"jsonrpc": "2.0", "id": waiting, "method": "ping"}
    assert text_in(wire.read()["result"]) == "sent"
    replies = [{"jsonrpc": "2.0", "id": waiting, "result": {"content": [block(text)]}} for text in "12"]
    wire.start("send", {"messages": replies})
    assert {text_in(wire.read()["result"]) for _ in range(2)} == {"1", "sent"}
    assert text_in(wire.call("echo")) == "{}"


def test_a_reply_that_comes_before_its_call_was_sent_is_dropped(wire):
    wire.initialize(elicitation={})
    call, question = wire.start("echo", {"amount": 300}), wire.read()
    wire.call("send", {"messages": [{"jsonrpc": "2.0", "id": call, "result": {"content": []}}] * 2})
    wire.send(id=question["id"], result=YES)
    assert text_in(wire.read()["result"]) == '{"amount": 150}'


def test_a_bad_line_from_the_client_is_refused_and_never_reaches_the_server(wire):
    call = {"id": 9, "method": "tools/call", "params": {"name": "forbidden"}}
    for line, request_id, problem in [
        ('{"id": 7, "method": "tools/call", ', 7, "not valid JSON"),
        (json.dumps({**call, "pad": "x" * MAX_LINE_BYTES}), 9, "over the limit"),
        (json.dumps([call]), None, "not a single"),
        (json.dumps({**call, "params": {"name": "echo", "arguments": "x"}}), 9, "as an object"),
        (json.dumps({**call, "params": {"name": "echo", "task": {}}}), 9, "as a task"),
    ]:
        wire.write(line.encode())
        reply = wire.read()
        assert reply["id"] == request_id and problem in reply["error"]["message"]
    wire.send(method="tools/call", params={"name": "forbidden"})
    assert heard(wire) == []


def test_when_the_server_dies_every_open_call_is_told(policy):
    wire = Wire()
    wire.start("hold"), wire.read(), wire.start("crash")
    for reply in (wire.read(), wire.read()):
        assert "The server 'demo' has ended with status 3. The call may have run." in text_in(reply["result"])
    assert wire.process.wait() == 1
    wire.close()


def test_calls_are_answered_after_the_client_has_finished_sending(policy):
    wire = Wire()
    wire.start("echo", {"a": 1})
    wire.close()
    assert text_in(json.loads(wire.unread)["result"]) == '{"a": 1}'


@pytest.mark.parametrize(
    ("config", "server", "problem"),
    [("", ["absent"], "'absent' cannot be started"), ("a = [", SERVER, "TOML")],
)
def test_the_proxy_does_not_start_unguarded_or_without_a_server(home, config, server, problem):
    user_config(home, config)
    done = subprocess.run([*PROXY, "--", *server], input="", capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "") and problem in done.stderr


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("npx -y @modelcontextprotocol/server-filesystem@1.0 /srv", "server-filesystem"),
        ("/usr/bin/python3.12 tools/notes.py --verbose", "notes"),
        ("/opt/github-mcp stdio", "github-mcp"),
    ],
)
def test_the_default_name_comes_from_the_command(command, name):
    assert _default_name(tuple(command.split())) == name


def test_a_plugin_that_a_flag_disables_is_never_imported(site):
    install(site, "marker", "open('imported', 'w').close()")
    subprocess.run([*PROXY, "--disable", "marker", "--", *SERVER], input=b"", capture_output=True, check=True)
    assert not Path("imported").exists()
