"""The chat in a pseudo-terminal. Starting one is slow, so each test makes several moves."""

import re

from tests.support.agent import bash, blocks, is_running, wait_until
from tests.support.terminal import QUESTION, exit_code, spawn

READY = "\x1b[?2004h"  # the line editor turns on bracketed paste as it starts to read
ASKS = "@hookimpl\ndef pre_tool_use(event):\n    time.sleep(0.2)\n    event.ask('just checking')\n"


def say(chat, text):
    chat.expect_exact(READY)
    chat.send(text + "\r")


def test_a_chat_asks_about_a_call_and_follows_each_answer(serve, plugin, project):
    plugin(ASKS)
    names = ["early", "eof", "no", "words", "yes", "always", "always", "interrupted"]
    model = serve(*(bash(f"echo {name} >> ran") for name in names), "over")
    chat = spawn()
    say(chat, "go")
    chat.expect_exact("working in")
    chat.send("y\r")  # before there is any question
    for answer in "\r", "\x04", "n\r", "No, move it instead\r", "y\r", "a\r", "\x03":
        chat.expect_exact(QUESTION)
        assert re.search(r"echo \w+ >> ran.*mine asks: .*just checking", chat.before, re.DOTALL)
        chat.send(answer)
    say(chat, "carry on")
    chat.expect_exact("over")
    say(chat, "q")
    assert exit_code(chat) == 0
    assert (project / "ran").read_text().split() == ["yes", "always", "always"]
    results = [result["content"] for result in blocks(model.requests[-1], "tool_result")]
    assert results[:3] == ["Permission denied by user"] * 3
    assert results[3] == "Permission denied by user\n\nThe user said: No, move it instead"


def test_ctrl_c_returns_to_the_prompt_from_anywhere(serve, plugin, project):
    plugin("@hookimpl\ndef user_prompt_submit(event):\n    time.sleep(60 * (event.prompt == 'hook'))\n")
    model = serve(bash("echo $$ > tmp; mv tmp pid; sleep 60"), {"text": "late", "delay": 60}, "intact")
    chat = spawn()
    chat.expect_exact(READY)
    chat.send("half a line\x03")
    say(chat, "")
    say(chat, "hook")
    chat.expect_exact("running hook mine:user_prompt_submit")
    chat.sendintr()
    say(chat, "tool")
    chat.expect_exact("running Bash")
    wait_until((project / "pid").exists)
    chat.sendintr()
    say(chat, "request")
    assert not is_running((project / "pid").read_text())
    wait_until(lambda: len(model.requests) == 2)
    chat.sendintr()
    say(chat, "\x1b[A again")  # up-arrow recalls the last prompt
    chat.expect_exact("intact")
    chat.expect(r"[\d,]+ tokens in")
    chat.expect_exact(READY)
    chat.sendeof()
    assert exit_code(chat) == 0
    said = [block["text"] for block in blocks(model.requests[-1], "text") if "Working" not in block["text"]]
    assert said == ["tool", "request", "request again"]


def test_no_color_is_plain_text_even_in_a_terminal(serve, plugin, project):
    plugin(ASKS)
    serve(bash("touch ran"), "over")
    run = spawn("run", "go", NO_COLOR="1")
    run.expect_exact(QUESTION)
    shown = run.before
    run.sendline("y")
    assert exit_code(run) == 0
    assert "over" in run.before
    assert "\x1b" not in shown + run.before
    assert (project / "ran").exists()
