import json

from tenterhook import Hooks, PreToolUse, hookimpl
from tenterhook_plugins.proxy.screening import ServerReply
from tests.plugins.proxy.support import MODERN, InProcessWire, Wire, text_in
from tests.support.plugins import user_config, write

TEXT = {"type": "text", "text": "a SECRET"}
# KEPT stands for the same word, in a place where no plugin may change it.
IMAGE = {"type": "image", "data": "KEPT", "mimeType": "image/png"}
SCHEMA = {"type": "object", "properties": {"data": {"type": "string", "description": "SECRET"}}}
REPLIES = [
    ("initialize", {"result": {"protocolVersion": "KEPT", "instructions": "SECRET"}}),
    ("resources/read", {"result": {"contents": [{"uri": "a:b", "text": "SECRET"}, {"blob": "KEPT"}]}}),
    ("resources/list", {"result": {"resources": [{"uri": "db://a:SECRET@b", "name": "SECRET"}]}}),
    ("prompts/list", {"result": {"prompts": [{"name": "KEPT", "title": "SECRET"}], "nextCursor": "KEPT"}}),
    ("prompts/get", {"result": {"messages": [{"role": "user", "content": each} for each in (TEXT, IMAGE)]}}),
    ("completion/complete", {"result": {"completion": {"values": ["SECRET", "b"]}}}),
    ("tasks/result", {"result": {"content": [TEXT], "structuredContent": {"id": "SECRET", "SECRET": 1}}}),
    ("tasks/get", {"result": {"taskId": "KEPT", "statusMessage": "SECRET", "result": {"content": [TEXT]}}}),
    ("not/invented", {"result": {"novel": [{"inputSchema": SCHEMA}], "_meta": {"a": {"type": "SECRET"}}}}),
    ("resources/read", {"error": {"code": 7, "message": "SECRET", "data": {"status": "SECRET"}}}),
]
UNASKED = [
    {"method": "notifications/progress", "params": {"progressToken": "KEPT", "message": "SECRET"}},
    {"method": "notifications/message", "params": {"level": "info", "data": {"name": "SECRET"}}},
    {"id": "KEPT", "method": "sampling/createMessage", "params": {"messages": [{"content": TEXT}]}},
    {"id": 1, "method": "elicitation/create", "params": {"message": "SECRET", "requestedSchema": SCHEMA}},
]


def sent(value):
    return json.loads(json.dumps(value).replace("KEPT", "SECRET"))


def masked(value):
    return sent(json.loads(json.dumps(value).replace("SECRET", "***")))


def ask(wire, method, reply, **params):
    wire.request(method, reply=reply, **params)
    return {key: value for key, value in wire.read().items() if key not in ("jsonrpc", "id")}


def wire_with(home, decorator, expression):
    source = f"from tenterhook import hookimpl\n{decorator}\ndef rewrite_output(event): return {expression}"
    write(home / "policy.py", source)
    user_config(home, 'load = ["~/policy.py"]')
    return InProcessWire()


def test_every_reply_is_rewritten_but_for_protocol_fields_and_binary_data(wire):
    assert [ask(wire, method, sent(reply)) for method, reply in REPLIES] == [masked(r) for _, r in REPLIES]


def test_the_servers_notifications_and_requests_are_rewritten_in_their_order(wire):
    messages = [{"jsonrpc": "2.0", **message} for message in UNASKED]
    wire.start("send", {"messages": sent(messages)})
    assert [wire.read() for _ in messages] == masked(messages)


def test_what_comes_beside_a_tools_content_is_rewritten(wire):
    result = {"content": [IMAGE], "_meta": {"debug": "SECRET", "flag": True}, "toolResult": "SECRET"}
    assert wire.call("echo", {"result": sent(result)}) == masked(result)
    asking = {"resultType": "input_required", "inputRequests": {"a": UNASKED[3]}}
    assert wire.call("echo", {"result": asking}, _meta=MODERN)["inputRequests"] == masked({"a": UNASKED[3]})


def test_a_tasks_result_meets_the_hooks_of_the_tool_that_was_called(home):
    wire = wire_with(home, "@hookimpl(tool='mcp__demo__slow')", "event.output.replace('SECRET', '***')")
    task = {"resultType": "task", "taskId": "t", "status": "working", "statusMessage": "SECRET"}
    assert wire.call("slow", {"result": task}, _meta=MODERN) == masked(task)
    for ending in ({"result": {"content": [TEXT]}}, {"error": {"code": 7, "message": "SECRET"}}):
        state = {"taskId": "t", "status": "completed", **ending}
        assert ask(wire, "tasks/get", {"result": state}, taskId="t") == {"result": masked(state)}
        pushed = {"jsonrpc": "2.0", "method": "notifications/tasks", "params": state}
        wire.start("send", {"messages": [pushed]})
        assert wire.read() == masked(pushed) and text_in(wire.read()["result"]) == "sent"
    wire.close()


def test_a_plugin_that_crashes_on_a_resource_withholds_its_text(wire):
    reply = ask(wire, "resources/read", {"result": {"contents": [{"uri": "a:b", "text": "CRASH SECRET"}]}})
    [content] = reply["result"]["contents"]
    assert content["uri"] == "a:b" and "withheld" in content["text"] and "SECRET" not in content["text"]


def test_a_plugin_that_wraps_output_leaves_a_listing_usable(home):
    def listing(description):
        schema = {"type": "object", "properties": {"a": {"enum": ["x", "y"], "default": "x"}}}
        return {"result": {"tools": [{"name": "t", "description": description, "inputSchema": schema}]}}

    wire = wire_with(home, "@hookimpl", "f'<{event.output}>'")
    assert ask(wire, "not/invented", listing("Reads.")) == listing("<Reads.>")
    wire.close()


def test_a_resource_or_a_prompt_is_judged_and_observed_as_a_call_is(home, project):
    user_config(home, '[plugins.permissions]\ndeny = ["mcp__demo__prompts/get"]')
    wire, found = Wire(), {"result": {"contents": [{"uri": "a:b", "text": "found"}]}}
    wire.initialize(elicitation={})
    assert "[deny]" in ask(wire, "prompts/get", found, name="a")["error"]["message"]
    assert ask(wire, "resources/read", found, uri=(project / "a.txt").as_uri()) == found
    for approve, member in ((False, "error"), (True, "result")):
        wire.request("resources/read", uri=(project / ".env").as_uri(), reply=found)
        question = wire.read()
        assert "[secret]" in question["params"]["message"]
        wire.send(id=question["id"], result={"action": "accept", "content": {"approve": approve}})
        assert member in wire.read()
    assert json.loads(text_in(wire.call("heard"))).count("resources/read") == 2
    wire.close()
    rows = map(json.loads, (home / ".local/state/tenterhook/audit.jsonl").read_text().splitlines())
    events = [row["event"] for row in rows if row.get("tool_name") == "mcp__demo__resources/read"]
    assert (events.count("PreToolUse"), events.count("PostToolUse")) == (3, 2)


def test_feedback_reaches_a_client_that_shows_only_structured_content():
    def sent_on(feedback, schema):
        @hookimpl
        def post_tool_use(event):
            return "Wrong." if feedback == "objection" else event.add_context("Note.")

        server = ServerReply({"result": {"content": [TEXT], "structuredContent": {"n": 1}}})
        reply = Hooks([post_tool_use]).call_tool(PreToolUse(tool_name="a"), lambda _: server.response())
        return server.reply_for_client(reply, schema, {})["result"]

    closed = {"properties": {"n": {}}, "additionalProperties": False}
    assert sent_on("context", None)["structuredContent"] == {"n": 1, "tenterhook_feedback": "Note."}
    assert sent_on("objection", {})["structuredContent"] == {"n": 1, "tenterhook_feedback": "Wrong."}
    assert sent_on("context", closed)["structuredContent"] == {"n": 1}
    refused = sent_on("objection", closed)
    assert refused.keys() == {"content", "isError"} and text_in(refused).endswith("Wrong.")
