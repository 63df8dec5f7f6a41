import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tenterhook import Hooks
from tests.kernel.support import plugin, result

redactor = Hooks([plugin("redact", rewrite_output=lambda event: event.output.replace("SECRET", "***"))])
replacer = Hooks([plugin("replace", rewrite_output=lambda event: "new\nand\nlonger\ntext")])

SHAPES = [
    ("a SECRET", "a SECRET"),
    ({"stdout": "a SECRET", "stderr": "b SECRET", "interrupted": False}, "a SECRET\nb SECRET"),
    ({"stdout": "SECRET", "stderr": "", "output": "SECRET", "exit_code": 0}, "SECRET"),
    ({"type": "text", "file": {"filePath": "/a", "content": "SECRET\n", "numLines": 2}}, "SECRET\n"),
    ({"mode": "content", "filenames": [], "content": "a:1:SECRET"}, "a:1:SECRET"),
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


@pytest.mark.parametrize("response", [response for response, _ in SHAPES])
def test_new_text_keeps_the_shape_and_drops_the_old(response):
    fitted = replacer.dispatch(result(response)).tool_response
    assert (
        type(fitted) is type(response)
        and "SECRET" not in json.dumps(fitted)
        and "longer" in json.dumps(fitted)
    )
    if isinstance(response, dict):
        assert fitted.keys() == response.keys() and fitted.get("type") == response.get("type")


def test_a_schema_still_fits_and_the_new_text_lands_in_the_main_field():
    usage = {"ephemeral_1h_input_tokens": 0, "sha256": ""}
    page = {"codeText": "OK", "result": "a long SECRET", "cell_type": "code", "usage": usage}
    fitted = replacer.dispatch(result(page)).tool_response
    assert fitted == {**page, "codeText": "", "result": "new\nand\nlonger\ntext"}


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
    assert isinstance(outcome.tool_response, dict | list) == isinstance(response, dict | list)
