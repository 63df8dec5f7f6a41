"""A result that is hard to read is masked or withheld, and never passed on as it is."""

import json
from pathlib import Path

import pytest

from tenterhook import Hooks, TenterhookError
from tenterhook._process import judge, request
from tenterhook._process.request import Request, parse_options
from tests.support.clients import bash, sample
from tests.support.secrets import KEY
from tests.support.worker import CLAUDE, Entry

MARK = "the text goes here"
COPILOT = json.loads((Path(__file__).parents[1] / "support/payloads/copilot.json").read_text())
HOSTS = (CLAUDE, "codex", "gemini", "copilot")
SECRET = f'"token {KEY} '.encode()
MASKED, WITHHELD = b"[REDACTED", b"Output withheld"


def result(host):
    """A client's payload after a tool, with MARK for its text."""
    if host == "copilot":
        return COPILOT["PostToolUse.Bash"] | {
            "tool_result": {"result_type": "success", "text_result_for_llm": MARK}
        }
    responses = {CLAUDE: {"stdout": MARK, "stderr": ""}, "codex": MARK, "gemini": {"llmContent": MARK}}
    return sample(host, "after", tool_response=responses[host])


def with_text(payload, text):
    return json.dumps(payload).encode().replace(f'"{MARK}"'.encode(), text)


def replies(host, raw):
    """All that the client may be told: the plugins' reply, and the one to fall back on."""
    asked = Request(parse_options(["--host", host]), raw)
    judged, fallback = judge.answer(asked, Hooks.load(enable=["redact"])).reply, asked.fallback
    assert KEY not in repr((judged, fallback)) and WITHHELD in fallback.stdout + fallback.stderr
    json.loads(judged.stdout.decode() or "{}", parse_constant=pytest.fail)
    return judged.stdout + judged.stderr


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize("ending", [b'\xff\xc3"', rb'\ud800"', b'\xed\xa0\x80"'])
def test_a_result_that_is_not_valid_unicode_is_masked(host, ending):
    assert MASKED in replies(host, with_text(result(host), SECRET + ending))


@pytest.mark.parametrize("host", HOSTS)
def test_a_result_over_the_limit_is_withheld(host, monkeypatch):
    monkeypatch.setattr(request, "MAX_PAYLOAD_BYTES", 10_000)
    assert WITHHELD in replies(host, with_text(result(host), SECRET + b"x" * 10_000 + b'"'))


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize("number", [b"9" * 4301, b"1e999", b"NaN"], ids=["long", "infinite", "NaN"])
def test_a_result_with_a_number_that_python_cannot_hold_is_masked(host, number):
    text = SECRET + b'", "size": ' + number
    assert MASKED in replies(host, with_text(result(host), text))


@pytest.mark.parametrize("host", [CLAUDE, "codex", "gemini"])
@pytest.mark.parametrize("depth", [100, 190, 300, 400, 600, 900, 100_000])
def test_a_deep_result_is_masked_or_withheld(host, depth):
    payload = result(host) | {"tool_name": "mcp__demo__rows"}
    if host == CLAUDE:
        payload["tool_response"] = MARK
    text = b'{"ro]w\\"s": ' * depth + SECRET + b'"' + b"}" * depth
    reply = replies(host, with_text(payload, text))
    assert MASKED in reply or (WITHHELD in reply and depth > 100)


def test_a_call_over_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(request, "MAX_PAYLOAD_BYTES", 10_000)
    with pytest.raises(TenterhookError, match="over the limit"):
        Request(parse_options([]), json.dumps(bash(CLAUDE, "x" * 10_000)).encode())


def test_the_relay_passes_on_a_whole_result_over_the_limit_so_that_it_is_withheld():
    payload = {"tool_response": None} | result(CLAUDE)  # so that all other fields come after the text
    done = Entry().send(with_text(payload, SECRET + b"x" * request.MAX_PAYLOAD_BYTES + b'"'))
    assert "Output withheld" in done.reply["hookSpecificOutput"]["updatedToolOutput"]["stdout"]
