"""Names, schemas and results that the Messages API would refuse as they come."""

from jsonschema import Draft202012Validator

from tenterhook_plugins.mcp import Mcp
from tests.plugins.mcp.support import offered, plain, problems, text, tool
from tests.support.agent import call, run

BY_ID = {"properties": {"kind": {"const": "id"}, "id": {"type": "integer"}}, "required": ["kind", "id"]}
BY_NAME = {
    "properties": {"kind": {"const": "name"}, "name": {"type": "string"}},
    "required": ["kind", "name"],
}


def test_a_root_combinator_is_repaired_and_the_plain_tool_works():
    schemas = {
        "any": {"anyOf": [BY_ID, BY_NAME, {"type": "null"}]},
        "one": {"type": "object", "oneOf": [{"$ref": "#/$defs/id"}, BY_NAME], "$defs": {"id": BY_ID}},
        "all": {"allOf": [BY_ID, {"required": ["extra"]}]},
    }
    server = plain("plain", *(tool(name, schema) for name, schema in schemas.items()))
    calls = [
        call("mcp__s__plain"),
        call("mcp__s__any", kind="id", id=1),
        call("mcp__s__one", kind="name", name="x"),
    ]
    chat = run(calls, [Mcp({"s": server})])
    assert chat.errors == [False] * 3 and not problems(chat)
    for name in ("mcp__s__any", "mcp__s__one"):
        accepts = Draft202012Validator(offered(chat)[name]).is_valid
        assert not accepts({"id": 1}) and not accepts({"kind": "id", "id": "one"})
    assert offered(chat)["mcp__s__all"]["required"] == ["kind", "id", "extra"]
    assert '"anyOf"' in next(
        t["description"] for t in chat.model.requests[0]["tools"] if t["name"][-3:] == "any"
    )


def test_a_tool_beyond_repair_is_left_out_with_a_warning():
    bad = {
        "array": {"type": "array"},
        "endless": {"$ref": "#/$defs/a", "$defs": {"a": {"$ref": "#/$defs/a"}}},
        "listed": {"type": "object", "properties": {"a": "string"}},
        "misspelt": {"type": "object", "properties": {"a": {"type": "text"}}},
        "dollar": {"type": "object", "properties": {"$filter": {"type": "string"}}},
        "wordy": {"type": "object", "properties": {"x" * 65: {"type": "string"}}},
        "tuple": {
            "$schema": "http://json-schema.org/draft-07/schema#",
            "type": "object",
            "properties": {"pair": {"type": "array", "items": [{"type": "string"}, {"type": "number"}]}},
        },
    }
    server = plain(*(tool(*each) for each in bad.items()), {"name": "bare"}, {}, "good")
    chat = run([], [Mcp({"s": server})])
    assert list(offered(chat)) == ["mcp__s__bare", "mcp__s__good"]
    assert len(problems(chat)) == 8 and all(name in str(problems(chat)) for name in bad)


def test_odd_names_become_valid_and_distinct_and_reach_the_right_tool():
    names = ["a.b", "a_b", "x" * 127 + "1", "x" * 127 + "2", "找", "查"]
    plugin = Mcp({"my server": plain("files.read"), "s": plain(*names)})
    given = list(offered(run([], [plugin])))
    outputs = run(map(call, given), [plugin]).outputs
    assert outputs == [f"{name} got {{}}" for name in ("files.read", *names)]
    assert (given[0], given[2]) == ("mcp__my_server__files_read", "mcp__s__a_b")


def test_every_kind_of_result_reaches_the_model_as_text():
    blocks = [
        {"type": "image", "data": "AAAA", "mimeType": "image/png"},
        {"type": "audio", "data": "AAAA", "mimeType": "audio/wav"},
        {"type": "resource_link", "name": "log", "uri": "file:///log"},
        {"type": "resource", "resource": {"uri": "file:///a", "text": "inside"}},
        {"type": "resource", "resource": {"uri": "file:///b", "blob": "AAAA"}},
    ]
    expected = {
        "[image (image/png), not shown]\n[audio (audio/wav), not shown]\n[resource log: file:///log]\n"
        "[resource file:///a]\ninside\n[binary resource file:///b, not shown]": {"content": blocks},
        '{"城市": 1}': {"content": [], "structuredContent": {"城市": 1}},
        'Found 1.\n{"id": 7, "n": 1}': {**text("Found 1."), "structuredContent": {"id": 7, "n": 1}},
        '{"a":1, "b":2}': {**text('{"a":1, "b":2}'), "structuredContent": {"b": 2, "a": 1}},
        "wrapped": {**text("wrapped"), "structuredContent": {"result": "wrapped"}},
        '[image (image/png), not shown]\n{"data": "[not shown]", "n": 1}': {
            "content": blocks[:1],
            "structuredContent": {"data": "AAAA", "n": 1},
        },
        "(no output)": text(" "),
        "no such row": {**text("no such row"), "isError": True},
        "The tool failed and gave no reason.": {"content": [], "isError": True},
    }
    chat = run([call("mcp__s__echo", result=each) for each in expected.values()], [Mcp({"s": plain("echo")})])
    assert chat.outputs == list(expected) and chat.errors == [False] * 7 + [True] * 2
