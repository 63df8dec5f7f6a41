import json

import pytest

from tenterhook import Block, Hooks, PostToolUseFailure, PreToolUse, TenterhookError, UserPromptSubmit
from tenterhook_plugins.redact import Redact
from tests.support import agent
from tests.support.plugins import bash, plugin, result, user_config, write
from tests.support.secrets import KEY

HIDDEN = "[REDACTED:github-token]"


def judge(tool, **tool_input):
    outcome = Hooks([Redact]).dispatch(PreToolUse(tool_name=tool, tool_input=tool_input))
    assert not outcome.errors
    return outcome.decision


def test_nested_json_keeps_its_shape():
    response = [{"type": "text", "text": json.dumps({"rows": [{"note": KEY, "password": "x y"}]})}]
    outcome = Hooks([Redact]).dispatch(result(response))
    (block,) = outcome.tool_response
    assert json.loads(block["text"]) == {"rows": [{"note": HIDDEN, "password": "[REDACTED:password]"}]}
    assert outcome.notices == ("masked secrets in Bash's output: github-token, password",)


def test_a_failure_is_masked_and_clean_output_is_left_alone():
    hooks = Hooks([Redact])
    assert hooks.dispatch(PostToolUseFailure(tool_name="Bash", error=f"bad {KEY}")).output == f"bad {HIDDEN}"
    assert hooks.dispatch(result("hello")).notes == ()


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        (r"ACME-\d+", "a ACME-1 b ACME-22", "a [REDACTED:custom] b [REDACTED:custom]"),
        (r"^pin (?P<secret>\d+)$", "x\npin 12\ny", "x\npin [REDACTED:custom]\ny"),
        (r"(?i)acme-\d", "Acme-1", "[REDACTED:custom]"),
        (r"(?s)<a.*>", "<a\nb>\nc", "[REDACTED:custom]\n\nc"),
        (r"id=ghp_...", f"id={KEY} a", "[REDACTED:custom] a"),
        (r"[A-Z]{8}", HIDDEN, HIDDEN),
        (r"(?=b)", "ab", "ab"),
    ],
)
def test_a_users_pattern_masks_its_match_or_its_secret_group(pattern, text, expected):
    assert Hooks([Redact([pattern])]).dispatch(result(text)).output == expected


@pytest.mark.parametrize(("pattern", "cause"), [("(", "is not a valid regex"), ("a*", "matches empty text")])
def test_a_bad_pattern_is_a_config_error(home, pattern, cause):
    user_config(home, f"enable = ['redact']\n[plugins.redact]\npatterns = ['a', '{pattern}']")
    with pytest.raises(TenterhookError, match=f"config.toml.*entry 2 of patterns {cause}"):
        Hooks.load()


def test_redact_runs_before_a_trimmer_that_sorts_first(home):
    source = "import tenterhook\n@tenterhook.hookimpl\ndef rewrite_output(event): return event.output[-30:]"
    user_config(home, f"enable = ['redact']\nload = ['{write(home / 'a.py', source)}']")
    assert Hooks.load().dispatch(result(KEY)).output == HIDDEN


@pytest.mark.parametrize(
    ("tool", "tool_input", "decision"),
    [
        ("Write", {"file_path": "new", "content": f"a={HIDDEN}"}, "block"),
        ("Edit", {"file_path": "new", "old_string": HIDDEN, "new_string": f"{HIDDEN}\nb"}, "block"),
        ("MultiEdit", {"file_path": "new", "edits": [{"old_string": "a", "new_string": HIDDEN}]}, "block"),
        ("NotebookEdit", {"notebook_path": "new", "new_source": HIDDEN}, "block"),
        ("apply_patch", {"command": f"*** Add File: new\n+{HIDDEN}"}, "block"),
        ("mcp__files__write_file", {"path": "new", "content": HIDDEN}, "block"),
        ("mcp__db__execute_sql", {"sql": "update a set b = '[REDACTED:DB_PASSWORD]'"}, "block"),
        ("mcp__db__query", {"sql": HIDDEN}, "block"),
        ("mcp__files__search_and_replace", {"with": HIDDEN}, "block"),
        ("mcp__tracker__new_issue", {"description": HIDDEN}, "block"),
        ("mcp__files__searchFiles", {"pattern": HIDDEN}, "pass"),
        ("Edit", {"file_path": "new", "old_string": HIDDEN, "new_string": "gone"}, "pass"),
        ("Write", {"file_path": "new", "content": "[REDACTED] [REDACTED: by me]"}, "pass"),
        ("Grep", {"pattern": HIDDEN}, "pass"),
        ("TodoWrite", {"todos": [{"content": f"Rotate {HIDDEN}"}]}, "pass"),
    ],
)
def test_a_placeholder_is_blocked_only_where_a_tool_would_write_it(tool, tool_input, decision):
    assert judge(tool, **tool_input) == decision


@pytest.mark.parametrize(
    ("command", "decision"),
    [
        ("echo 'a=@' >> .env", "block"),
        ("cat > .env <<'END'\na=@\nEND", "block"),
        ("echo '@' | tee .env", "block"),
        ("sed -i 's/a/@/' .env", "block"),
        ("""python -c 'open(".env", "w").write("@")'""", "block"),
        ("echo '@", "block"),
        ("grep -rF '@' . 2>/dev/null | head", "pass"),
        ("git grep -F '@' 2>&1", "pass"),
    ],
)
def test_a_placeholder_is_blocked_only_in_a_command_that_could_write_it(command, decision):
    assert Hooks([Redact]).dispatch(bash(command.replace("@", HIDDEN))).decision == decision


def test_a_file_may_keep_the_placeholders_that_it_has(project):
    write(project / "manual.md", f"It prints {HIDDEN}.")
    assert judge("Write", file_path="manual.md", content=f"It shows {HIDDEN}.") == "pass"
    assert judge("Write", file_path="manual.md", content=HIDDEN * 2) == "block"


def test_reading_a_file_and_writing_it_back_keeps_the_secret(project):
    path = write(project / "settings", f"a={KEY}\nb=1\n")
    replies = [
        agent.call("Read", file_path="settings"),
        agent.call("Write", file_path="settings", content=f"a={HIDDEN}\nb=2\n"),
        agent.call("Edit", file_path="settings", old_string="b=1", new_string="b=2"),
    ]
    chat = agent.run(replies, [Redact])
    assert chat.outputs[0] == f"a={HIDDEN}\nb=1\n" and chat.errors == [False, True, False]
    assert path.read_text() == f"a={KEY}\nb=2\n"


def test_a_token_that_was_cut_short_is_still_masked():
    trim = plugin("trim", rewrite_output=lambda event: event.output[:20])
    assert Hooks([trim, Redact]).dispatch(result(KEY)).output == HIDDEN


def test_prompts_are_masked_only_if_asked():
    prompt = UserPromptSubmit(prompt=f"use {KEY}")
    plain, masking = Hooks([Redact]), Hooks([Redact(prompts=True)])
    assert not plain.implements("rewrite_prompt", "rewrite_answer")
    assert plain.dispatch(prompt).prompt == prompt.prompt
    outcome = masking.dispatch(prompt)
    assert (outcome.prompt, outcome.notices) == (
        f"use {HIDDEN}",
        ("masked secrets in the prompt: github-token",),
    )


def test_a_plugins_context_objection_notice_and_failure_are_masked():
    def post_tool_use(event):
        event.add_context(f"context {KEY}")
        event.notify(f"notice {KEY}")
        return f"objection {KEY}"

    def observe(event):
        raise ValueError(KEY)

    outcome = Hooks([Redact, plugin("a", post_tool_use=post_tool_use, observe=observe)]).dispatch(
        result("ok")
    )
    assert [note.kind for note in outcome.notes if HIDDEN in note] == ["context", "notice", "block", "error"]


def test_observers_get_a_masked_prompt_when_an_earlier_rewrite_rejects_it():
    seen = []
    early = plugin(
        "a", rewrite_prompt=lambda event: Block("no"), observe=lambda event: seen.append(event.prompt)
    )
    assert Hooks([Redact, early]).dispatch(UserPromptSubmit(prompt=KEY)).blocked
    assert seen == [HIDDEN]


def test_a_block_stands_and_its_reason_is_withheld_if_masking_fails():
    broken = plugin("a", mask_text=lambda text: int(text), pre_tool_use=lambda event: KEY)
    outcome = Hooks([broken]).dispatch(bash())
    assert outcome.blocked and outcome.reason.startswith("[Text withheld") and KEY not in str(outcome.notes)
