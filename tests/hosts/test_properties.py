"""No payload raises anything but our own error, and none turns a block into a pass."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from tenterhook import Block, PreToolUse, TenterhookError
from tenterhook._process.request import Request, parse_options
from tenterhook_plugins.clients._patch import Dialect, patch_calls
from tests.support.clients import (
    SAMPLES,
    answer,
    bash,
    denial,
    every_host,
    failure,
    goes_on,
    hook,
    request_for,
)

texts = st.text(st.sampled_from(' \n\r\0\x1b"\\{}a%@/é文\u2028\ud800'), max_size=6)
keys = st.sampled_from(
    ["command", "file_path", "dir_path", "stdout", "error", "message", "llmContent", "text"]
)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=5,
)
TOOLS = [
    "Bash",
    "Monitor",
    "apply_patch",
    "view_image",
    "run_shell_command",
    "read_file",
    "web_fetch",
    "mcp_a_b",
]


@st.composite
def damaged(draw, host):
    payload = dict(draw(st.sampled_from(list(SAMPLES[host].values()))))
    if draw(st.booleans()):
        payload["tool_name"] = draw(st.sampled_from(TOOLS))
    fields = [*payload, "tool_input", "tool_response", "mcp_context"]
    return payload | draw(st.dictionaries(st.sampled_from(fields), values, max_size=2))


@every_host
@settings(max_examples=80)
@given(data=st.data())
def test_a_damaged_payload_is_refused_or_judged(host, data):
    payload = data.draw(damaged(host))
    try:
        request = request_for(host, payload)
    except TenterhookError:
        return
    is_call = payload["hook_event_name"] in ("PreToolUse", "BeforeTool")
    assert is_call == any(isinstance(event, PreToolUse) for event in request.events)
    if request.events:
        reply = answer(host, payload, hook("pre_tool_use", lambda event: "No."))
        fallback = failure(host, payload)
        if is_call:
            assert denial(host, reply) == "No." and "It broke." in denial(host, fallback)
        elif payload["hook_event_name"] in ("Stop", "AfterAgent"):
            assert not goes_on(fallback)


@every_host
@settings(max_examples=40)
@given(raw=st.binary(max_size=20) | values.map(lambda value: json.dumps(value).encode()))
def test_input_that_is_no_payload_is_refused(host, raw):
    try:
        Request(parse_options(["--host", host]), raw)
    except TenterhookError as error:
        assert "payload" in str(error)
    else:
        raise AssertionError("it was accepted")


@every_host
@settings(max_examples=60)
@given(reason=texts, extra=texts, halt=st.booleans(), new=st.dictionaries(keys, values), data=st.data())
def test_whatever_plugins_say_a_block_arrives(host, reason, extra, halt, new, data):
    effects = data.draw(st.lists(st.sampled_from(["add_context", "notify", "allow", "ask"])))
    plugins = [hook("pre_tool_use", lambda event, name=name: getattr(event, name)(extra)) for name in effects]
    plugins += [hook("rewrite_input", lambda event: new), hook("pre_tool_use", lambda e: Block(reason, halt))]
    reply = answer(host, bash(host, "ls"), *data.draw(st.permutations(plugins)))
    assert denial(host, reply).strip()
    json.dumps(reply, ensure_ascii=False).encode()  # raises for a lone surrogate


@settings(max_examples=60)
@given(
    st.lists(st.tuples(st.sampled_from(["Add", "Update", "Delete"]), st.lists(texts, max_size=2)), min_size=1)
)
def test_every_file_of_a_patch_is_seen(hunks):
    lines = []
    for number, (verb, added) in enumerate(hunks):
        lines += [f"*** {verb} File: {number}", *("+" + text.replace("\n", "\n+") for text in added)]
    patch = "\n".join(["*** Begin Patch", *lines, "*** End Patch"])
    calls = patch_calls(PreToolUse(tool_name="apply_patch"), patch, str, Dialect())
    assert [call.tool_input["file_path"] for call in calls] == [str(n) for n in range(len(hunks))]
