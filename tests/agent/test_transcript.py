import json
import os
from pathlib import Path

import pytest

from tenterhook import TenterhookError, hookimpl
from tenterhook.agent._transcript import Transcript, folder, latest_session, recent_prompts
from tests.support.agent import TOKEN, Chat, bash, blocks, offering, rewrite_output, run, together

SCRIPT = [{"thinking": "Hm.", **together(bash("echo 一"), bash("echo two"))}, "answer\u2028"]


def path_of(chat):
    return Path(chat.events()[0].transcript_path)


def resume(chat, plugins=(), **options):
    return run([], plugins, resume=chat.agent.session_id, **options)


def test_the_transcript_is_private_versioned_and_written_as_the_session_goes():
    seen = []

    @hookimpl
    def pre_tool_use(event):
        seen.append(
            [json.loads(line)["type"] for line in Path(event.transcript_path).read_bytes().splitlines()]
        )

    path = path_of(run(SCRIPT, [pre_tool_use]))
    assert seen == [
        ["session", "setup", "user", "assistant"],
        ["session", "setup", "user", "assistant", "user"],
    ]
    assert json.loads(path.read_bytes().splitlines()[0])["version"] == 1
    assert (path.stat().st_mode & 0o777, path.parent.stat().st_mode & 0o777) == (0o600, 0o700)


def test_the_transcript_holds_only_redacted_output(project):
    (project / "key").write_text(TOKEN)
    assert TOKEN not in path_of(run([bash("cat key")], [rewrite_output])).read_text()


def test_resuming_extends_the_very_same_history():
    first = run(SCRIPT)
    before = first.model.requests[-1]["messages"]
    second = resume(first, scripted=first.model)
    assert second.result.finished
    assert second.model.requests[-1]["messages"][:-2] == before
    assert (second.events()[0].source, path_of(second)) == ("resume", path_of(first))


def test_thinking_is_dropped_for_good_when_the_tools_have_changed():
    def extra() -> str:
        """Do nothing."""

    first = run(SCRIPT)
    for plugins in [offering(extra)], []:
        assert resume(first, plugins, scripted=first.model).result.finished
        assert blocks(first.model.requests[-1], "thinking") == []


def test_a_session_killed_at_any_byte_can_be_resumed_twice():
    chat = run(SCRIPT)
    path = path_of(chat)
    data = path.read_bytes()
    ends = [index for index, byte in enumerate(data) if byte == ord("\n")]
    for size in [0, data.index("一".encode()) + 1, *(end + shift for end in ends for shift in (-9, 0, 1))]:
        path.write_bytes(data[:size])
        assert resume(chat).result.finished
        assert resume(chat).result.finished


@pytest.mark.parametrize(
    "save", [lambda data: b"\xef\xbb\xbf" + data, lambda data: data.replace(b"\n", b"\r\n\r\n")]
)
def test_a_transcript_saved_by_an_editor_still_opens(save, project):
    chat = run(SCRIPT)
    path_of(chat).write_bytes(save(path_of(chat).read_bytes()))
    assert latest_session(str(project)) == chat.agent.session_id
    assert resume(chat).outputs == ["一\n", "two\n"]


def test_other_line_ends_are_not_mistaken_for_a_torn_last_line():
    chat = run(SCRIPT)
    path_of(chat).write_bytes(path_of(chat).read_bytes().replace(b"\n", b"\r"))
    assert resume(chat).outputs == ["一\n", "two\n"]


def test_a_version_1_file_still_opens():
    folder().mkdir(parents=True)
    (folder() / "sample.jsonl").write_bytes(Path(__file__).with_name("transcript_v1.jsonl").read_bytes())
    chat = run([], resume="sample")
    assert (chat.result.finished, chat.outputs) == (True, ["hi\n"])


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        (b'"version": 1', b'"version": 2', "Upgrade"),
        (b'"type": "assistant"', b'"type" "assistant"', "damaged at line 4"),
        (b'{"type": "session"', b'{"type": "other"', "damaged at line 1"),
    ],
)
def test_an_unreadable_transcript_is_named_and_left_alone(old, new, complaint):
    chat = run(SCRIPT)
    data = path_of(chat).read_bytes().replace(old, new)
    path_of(chat).write_bytes(data)
    with pytest.raises(TenterhookError, match=complaint):
        resume(chat)
    assert path_of(chat).read_bytes() == data


@pytest.mark.parametrize("name", ["missing", "../transcripts/x", "a\0"])
def test_an_unknown_session_is_an_error(name):
    with pytest.raises(TenterhookError, match="no session"):
        Chat([], resume=name)


def test_a_session_cannot_be_open_twice():
    with Chat([]) as chat, pytest.raises(TenterhookError, match="another process"):
        resume(chat)


def test_the_latest_session_is_the_last_that_had_a_prompt_in_this_folder(project, home):
    with pytest.raises(TenterhookError, match="no earlier session"):
        latest_session(str(project))
    older, newer = run([]), run([])
    os.utime(path_of(older), (1, 1))
    run([], cwd=home)
    Chat([]).agent.close()
    assert latest_session(str(project)) == newer.agent.session_id
    assert recent_prompts() == ["go"] * 3


def test_with_nowhere_to_write_the_session_goes_on_and_guards_still_guard(home):
    @hookimpl
    def pre_tool_use():
        return "No."

    (home / ".local").write_text("a file where the folder should be")
    chat = run([bash("true")], [pre_tool_use])
    assert chat.outputs == ["No."]
    assert ["unsaved" in note for note in chat.notes] == [True]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_is_reported_once_and_the_conversation_is_kept():
    warnings = []
    transcript = Transcript(None, lambda record: None, warnings.append)
    with open("/dev/full", "wb") as full:
        os.dup2(full.fileno(), transcript._file.fileno())
    transcript.add_text("prompt", "one")
    transcript.add_text("prompt", "two")
    assert ["No space left" in warning for warning in warnings] == [True]
    assert len(transcript.messages[0]["content"]) == 2
