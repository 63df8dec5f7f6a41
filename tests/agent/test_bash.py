import json
import re
import signal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tenterhook.agent._output import Capture
from tests.support.agent import (
    PEM,
    TOKEN,
    Chat,
    bash,
    call,
    is_running,
    press_ctrl_c,
    rewrite_output,
    run,
    together,
    use,
    wait_until,
)


def test_the_response_has_our_fields_and_claude_codes():
    [event] = run([bash("echo out; echo err >&2")]).events("PostToolUse")
    text = "out\nerr\n"
    assert event.tool_response == {
        "output": text,
        "exit_code": 0,
        "stdout": text,
        "stderr": "",
        "interrupted": False,
    }


@pytest.mark.parametrize(
    ("command", "text"), [("exit 3", "Exit code 3"), ("echo so; kill $$", "Exit code 143\nso\n")]
)
def test_a_non_zero_exit_is_a_failure(command, text):
    chat = run([bash(command)])
    [event] = chat.events("PostToolUseFailure")
    assert (chat.outputs, chat.errors) == ([text], [True])
    assert (event.error_type, event.is_timeout, event.is_interrupt) == ("exit_code", False, False)


def test_the_shell_is_real_bash_and_each_command_starts_in_the_working_directory(project):
    chat = run([bash("[[ 1 ]] && cd /"), bash("pwd")])
    assert chat.outputs == ["(no output)", f"{project}\n"]
    assert "`cd`" in chat.model.requests[0]["tools"][0]["description"]


def test_api_credentials_are_not_passed_on(monkeypatch):
    for name in "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "OTHER":
        monkeypatch.setenv(name, "dummy")
    assert use(bash("env | grep =dummy")) == "OTHER=dummy\n"


@pytest.mark.parametrize(("timeout", "limit"), [(300, 60), (10**30, 0.3)])
def test_a_timeout_keeps_the_output_and_ends_the_whole_group(timeout, limit, project):
    chat = run(
        [bash("sleep 60 & echo $! > pid; echo so far; sleep 60", timeout=timeout)], command_timeout=limit
    )
    [event] = chat.events("PostToolUseFailure")
    assert chat.outputs == ["Command timed out after 0.3 s\nso far\n"]
    assert (event.error_type, event.is_timeout, event.is_interrupt) == ("timeout", True, False)
    assert not is_running((project / "pid").read_text())


def test_a_command_that_ignores_term_and_closes_its_output_is_killed(project):
    assert "timed out" in use(bash("trap '' TERM; echo $$ > pid; exec sleep 60 >&- 2>&-", timeout=300))
    wait_until(lambda: not is_running((project / "pid").read_text()))


@pytest.mark.parametrize("job", ["sleep 60", "sleep 60 >/dev/null 2>&1", "yes"])
def test_a_background_job_holds_nothing_up_and_lasts_until_the_session_ends(job, project):
    with Chat([bash(f"echo started; {job} & echo $! > pid"), bash("sleep 0.1")]) as chat:
        chat.run()
        assert chat.outputs[0].startswith("started\n")
        assert is_running((project / "pid").read_text())
    wait_until(lambda: not is_running((project / "pid").read_text()))


def test_long_output_keeps_its_head_its_tail_and_its_true_size():
    chat = run([bash("printf START; head -c 5000000 /dev/zero | tr '\\0' x; printf END")], max_output=100)
    assert re.fullmatch(r"STARTx{45}\n\[.*truncated.*\]\nx{47}END", chat.outputs[0])
    [event] = chat.events("PostToolUse")
    assert event.output_size == 5_000_008
    assert len(event.output) < 1_100_000


def test_sizes_count_characters_however_the_bytes_arrive():
    [event] = run([bash("yes 漢字 | head -n 100000")]).events("PostToolUse")
    assert (event.output, event.output_size) == ("漢字\n" * 100_000, 300_000)


def test_binary_output_is_escaped():
    assert use(bash(r"printf 'a\0\033[2J\377'")) == "a\\x00\\x1b[2J\ufffd"


@pytest.mark.parametrize("secret", [TOKEN, PEM], ids=["token", "pem"])
@pytest.mark.parametrize("turn", [bash("cat keys"), bash("cat keys; false"), call("Read", file_path="keys")])
@pytest.mark.parametrize("size", [5_000, 1_500_000])
def test_shortening_exposes_no_part_of_a_secret(secret, turn, size, project):
    (project / "keys").write_text(f"{secret} " * (size // len(secret)))
    chat = run([turn], [rewrite_output], max_output=70_001 if size > 5_000 else 21)
    assert "* * " in chat.outputs[0]
    assert "Q" not in chat.outputs[0]
    assert "QQ" not in json.dumps([event.to_dict() for event in chat.events()])


@settings(max_examples=60)
@given(
    secret=st.sampled_from([TOKEN, PEM]),
    separator=st.sampled_from(["\n", " ", '","']),
    padding=st.tuples(st.integers(0, 400), st.integers(0, 400)),
    chunk=st.integers(10_000, 2_000_000),
)
def test_no_capture_cut_splits_a_secret(secret, separator, padding, chunk):
    text = " " * padding[0] + (secret + separator) * (1_100_000 // len(secret)) + " " * padding[1]
    capture = Capture(max_output=10)
    for start in range(0, len(text), chunk):
        capture.add(text[start : start + chunk])
    kept = capture.text()
    assert capture.size == len(text)
    assert kept.count(secret) > 900_000 // len(secret + separator)
    assert "Q" not in kept.replace(secret, "")


def test_after_ctrl_c_the_model_reads_the_output_so_far_redacted():
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    turn = together(bash(f"echo got {TOKEN}; sleep 0.1; {press_ctrl_c()}; sleep 60"), bash("touch never"))
    try:
        with Chat([turn], [rewrite_output]) as chat:
            with pytest.raises(KeyboardInterrupt):
                chat.run()
            chat.run("carry on")
    finally:
        signal.signal(signal.SIGINT, previous)
    assert chat.outputs == [
        "Interrupted by the user. This call may have partly run.\ngot *\n",
        "Not run: the turn was interrupted before this call.",
    ]
    [event] = chat.events("PostToolUseFailure")
    assert (event.error_type, event.is_interrupt) == ("interrupt", True)
