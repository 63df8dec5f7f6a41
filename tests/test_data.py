import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tenterhook import Hooks
from tests.support.plugins import bash, plugin, result

redactor = Hooks([plugin("redact", rewrite_output=lambda event: event.output.replace("SECRET", "***"))])
replacer = Hooks([plugin("replace", rewrite_output=lambda event: "new\nand\nlonger\ntext")])

SHAPES = [
    ("a SECRET", "a SECRET"),
    ({"stdout": "a SECRET", "stderr": "b SECRET", "interrupted": False}, "a SECRET\nb SECRET"),
    ({"stdout": "SECRET", "stderr": "", "output": "SECRET", "exit_code": 0}, "SECRET"),
    ({"stdout": "SECRET", "returncode": -9}, "SECRET"),
    ({"stdout": "SECRET", "code": 492817}, '{"stdout": "SECRET", "code": 492817}'),
    ({"text": "SECRET", "code": 123}, '{"text": "SECRET", "code": 123}'),
    ({"type": "text", "text": "SECRET"}, "SECRET"),
    ({"content": "SECRET", "card": 4111111111111111}, '{"content": "SECRET", "card": 4111111111111111}'),
    ({"content": "SECRET", "admin": True}, '{"content": "SECRET", "admin": true}'),
    ({"filePath": "/SECRET", "content": "hi"}, '{"filePath": "/SECRET", "content": "hi"}'),
    ({"type": "file", "data": "SECRET"}, '{"type": "file", "data": "SECRET"}'),
    (
        {"type": "document", "source": {"media_type": "text/plain", "data": "SECRET"}},
        '{"type": "document", "source": {"media_type": "text/plain", "data": "SECRET"}}',
    ),
    (
        {"name": "SECRET", "shot": {"type": "image", "data": "AA"}},
        '{"name": "SECRET", "shot": {"type": "image", "data": "[media 1]"}}',
    ),
    (
        [{"type": "text", "text": "SECRET"}, {"type": "image", "data": "AA"}, {"type": "text", "text": "b"}],
        "SECRET\nb",
    ),
    ({"content": "hi", "token": "SECRET"}, '{"content": "hi", "token": "SECRET"}'),
    ({"rows": [{"id": 1, "key": "SECRET"}]}, '{"rows": [{"id": 1, "key": "SECRET"}]}'),
    ({"status": "failed: SECRET", "content": "hi"}, '{"status": "failed: SECRET", "content": "hi"}'),
    ({"type": "image", "note": "SECRET"}, '{"type": "image", "note": "SECRET"}'),
    ({"content": "hi", "pin": {"SECRET-1": 4}}, '{"content": "hi", "pin": {"SECRET-1": 4}}'),
    (["SECRET", "b"], '["SECRET", "b"]'),
]


@pytest.mark.parametrize(("response", "text"), SHAPES)
def test_a_redaction_touches_only_the_secret(response, text):
    assert result(response).output == text
    assert redactor.dispatch(result(response)).tool_response == json.loads(
        json.dumps(response).replace("SECRET", "***")
    )


NEW = "new\nand\nlonger\ntext"
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "SECRET"}}
PDF = {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": "SECRET"}}


@pytest.mark.parametrize(
    ("response", "fitted"),
    [
        ({"stdout": "old", "stderr": "", "exit_code": 3}, {"stdout": NEW, "stderr": "", "exit_code": 3}),
        ({"stdout": "old", "output": "old"}, {"stdout": NEW, "output": NEW}),
        ({"stdout": "", "stderr": ""}, {"stdout": NEW, "stderr": ""}),
        ({"stdout": "old", "stderr": "older"}, NEW),
        ({"name": "old", "balance": 70}, NEW),
        ([{"id": 1}, {"id": 2}], NEW),
        ([{"type": "text", "text": "a"}, IMAGE, {"type": "text", "text": "b"}], None),
        ([IMAGE], None),
    ],
)
def test_new_text_keeps_the_shape_only_where_no_field_turns_false(response, fitted):
    expected = fitted or [{"type": "text", "text": NEW}, IMAGE]
    assert replacer.dispatch(result(response)).tool_response == expected


@pytest.mark.parametrize(
    "response", [IMAGE, [IMAGE], [PDF, IMAGE], {"type": "pdf", "file": {"base64": "SECRET"}}]
)
def test_media_is_not_text(response):
    assert (result(response).output, result(response).output_size) == ("", 0)
    assert redactor.dispatch(result(response)).tool_response == response


class Array:
    """Compares as numpy's arrays do."""

    def __eq__(self, other):
        return self

    def __bool__(self):
        raise ValueError("the truth value of an array is ambiguous")

    def __str__(self):
        return "[1 SECRET]"


class Unprintable:
    def __str__(self):
        raise RuntimeError("SECRET")


def cycle():
    loop = {"name": "SECRET"}
    loop["self"] = loop
    return loop


def nested(depth):
    value = "SECRET"
    for _ in range(depth):
        value = [value]
    return value


@pytest.mark.parametrize(
    ("make", "text"),
    [
        (lambda: {"content": Array()}, '{"content": "[1 ***]"}'),
        (Array, '"[1 ***]"'),
        (cycle, '{"name": "***", "self": "[circular reference]"}'),
        (lambda: [2**20000], '["0x1' + "0" * 5000 + '"]'),
        (
            lambda: nested(5000),
            "[Output withheld: the tool ran, but its result cannot be read (RecursionError).]",
        ),
        (Unprintable, "[Output withheld: the tool ran, but its result cannot be read (RuntimeError).]"),
    ],
    ids=["array inside", "array", "cycle", "integer", "deep", "unprintable"],
)
def test_whatever_a_tool_returns_is_a_result(make, text):
    seen = []
    redact = plugin("redact", rewrite_output=lambda event: event.output.replace("SECRET", "***"))
    hooks = Hooks([redact, plugin("watch", observe=lambda event: seen.append(json.dumps(event.to_dict())))])
    reply = hooks.call_tool(bash(), lambda _: make())
    assert (reply.text, reply.is_error, reply.after.errors, len(seen)) == (text, False, (), 2)


def test_fields_beside_the_hosts_own_text_are_emptied():
    event = result({"content": "SECRET", "originalFile": "old SECRET", "lines": 1}, output="1: SECRET")
    assert redactor.dispatch(event).tool_response == {"content": "1: ***", "originalFile": "", "lines": 1}


def test_objects_are_read_and_replaced_through_their_text():
    outcome = redactor.dispatch(
        result({"content": "hi", "error": ValueError("SECRET"), "pair": ("SECRET", 1)})
    )
    assert outcome.tool_response == {"content": "hi", "error": "***", "pair": ["***", 1]}


keys = st.sampled_from(["stdout", "content", "text", "output", "type", "status", "data", "other", "SECRET-1"])
leaves = st.sampled_from(["", "plain", "a SECRET", "x\ny SECRET", 7, None, True])
responses = st.recursive(
    leaves, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3)
)


@given(responses, st.sampled_from([redactor, replacer]))
def test_no_shape_hides_old_text(response, hooks):
    outcome = hooks.dispatch(result(response))
    assert "SECRET" not in repr(outcome)
