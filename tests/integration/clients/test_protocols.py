"""What is particular to one real client: its skills, folders, patches, scripts and limits."""

import json
import re

import pytest

from tests.integration.clients.drivers import ClaudeCode, Codex, Gemini, ScriptingCodex
from tests.support.real_clients import audit_log, audit_rows, guard, made
from tests.support.secrets import KEY

PIXEL = bytes.fromhex(
    "89504e470d0a1a0a0000000d4948445200000001000000010802000000907753de0000"
    "000c49444154789c63f8cfc0000003010100c9fe92ef0000000049454e44ae426082"
)


@pytest.fixture
def claude(home, project):
    return ClaudeCode(home, project)


@pytest.fixture
def codex(home, project):
    return Codex(home, project)


@pytest.fixture
def gemini(home, project):
    return Gemini(home, project)


@pytest.mark.parametrize(
    ("hook", "runs"),
    [
        ("def pre_tool_use(event): return None", True),
        ("def pre_tool_use(event): return 'No.'", False),
        ("def pre_tool_use(event): event.ask('Sure?')", False),
        ("def rewrite_input(event): return {'command': 'touch other'}", False),
    ],
    ids=["pass", "block", "ask", "rewrite"],
)
def test_a_skills_inline_command_is_judged(claude, hook, runs):
    guard(claude, f"@hookimpl(tool='Bash')\n{hook}")
    skill = claude.project / ".claude/skills/demo/SKILL.md"
    skill.parent.mkdir(parents=True)
    skill.write_text("---\nname: demo\ndescription: A demo\nallowed-tools: Bash\n---\nSee !`touch ran`\n")
    claude.run([], "/demo")
    assert made(claude) == (["ran"] if runs else [])


@pytest.mark.parametrize(
    ("source", "enable"),
    [
        ("", ["redact"]),
        (f"@hookimpl\ndef rewrite_output(event): return event.output.replace('{KEY}', '')", []),
    ],
    ids=["redact", "any filter"],
)
def test_a_monitors_output_is_screened(claude, source, enable):
    guard(claude, source, enable=["audit", *enable])
    (claude.project / "notes").write_text(f"{KEY}\n")
    watch = {"command": "cat notes; sleep 1; expr 1230 + 4", "description": "Watch", "timeout_ms": 9000}
    calls = [{"tool": "Monitor", "input": watch}, claude.bash("sleep 3")]
    run = claude.run(calls, arguments=["--allowedTools", "Monitor"])
    assert KEY not in run.received + audit_log(claude) and "<event>1234" in run.received
    assert run.received.count("<event>") > run.received.count("<event>1234")  # replaced, and not rejected


def test_plan_mode_can_write_its_plan(claude):
    guard(claude)
    arguments = ["--permission-mode", "plan"]
    told = claude.run([], approve=False, arguments=arguments).received
    plan = re.search(rf"{claude.home}/\.claude/plans/[\w-]+\.md", told)[0]
    run = claude.run([claude.write(plan, "The plan.")], approve=False, resume=True, arguments=arguments)
    assert "created successfully" in run.results[0]


def test_memory_can_be_written_but_not_the_settings_beside_it(claude):
    guard(claude, enable=["audit"])
    memory = re.search(rf"{claude.home}/\.claude/projects/[\w-]+/memory/", claude.run([]).received)[0]
    settings = claude.home / ".claude/settings.local.json"
    run = claude.run([claude.write(f"{memory}MEMORY.md", "A fact."), claude.write(settings, "{}")])
    assert "created successfully" in run.results[0]
    assert [row["decision"] for row in audit_rows(claude, "PreToolUse")] == ["pass", "ask"]
    assert not settings.exists()


def test_an_additional_directory_is_inside_the_workspace(claude):
    added, other = claude.home / "library", claude.home / "other"
    added.mkdir()
    (claude.project / ".claude").mkdir()
    settings = {"permissions": {"additionalDirectories": [str(added)]}}
    (claude.project / ".claude/settings.local.json").write_text(json.dumps(settings))
    guard(claude)
    run = claude.run([claude.write(added / "a", "text"), claude.write(other / "a", "text")])
    assert (added / "a").exists() and not other.exists() and "workspace" in run.results[1]


def test_an_image_is_not_text(claude):
    guard(claude, "@hookimpl\ndef rewrite_output(event): return event.output.swapcase()")
    (claude.project / "a.png").write_bytes(PIXEL)
    run = claude.run([{"tool": "Read", "input": {"file_path": str(claude.project / "a.png")}}])
    assert "image/png" in run.results[0] and "iVBOR" in run.results[0]


def test_an_image_can_be_replaced_by_text(claude):
    guard(claude, "@hookimpl\ndef rewrite_output(event): return 'No pictures.'")
    (claude.project / "a.png").write_bytes(PIXEL)
    run = claude.run([{"tool": "Read", "input": {"file_path": str(claude.project / "a.png")}}])
    assert "No pictures." in run.results[0] and "iVBOR" not in run.received


def test_a_summary_is_no_subagent(claude):
    guard(claude, "@hookimpl\ndef subagent_stop(event): return 'Go on.'")
    claude.run([claude.bash("true")])
    run = claude.run(["A summary."], "/compact", resume=True)
    assert run.requests and "Go on." not in run.received


def test_codex_does_not_start_a_shell_that_it_could_type_into(codex):
    guard(codex)
    typing = {"tool": "write_stdin", "input": {"session_id": 1, "chars": "touch typed\n"}}
    starts = [codex.bash(line, tty=True, yield_time_ms=300) for line in ("bash", "sqlite3 a.db", "python3")]
    run = codex.run([*starts, typing, codex.bash("bash -c 'touch plain'")])
    assert all("[interactive]" in result for result in run.results[:3]) and made(codex) == ["plain"]


def test_a_patch_in_a_command_line_is_judged_as_a_patch(codex):
    guard(
        codex,
        "@hookimpl(tool='Write')\n"
        "def pre_tool_use(event): return 'Not that one' if event.writes('no') else None",
    )
    patches = [codex.write(name, "text")["input"] for name in ("no", "yes")]
    run = codex.run([codex.bash(f"ls; apply_patch <<'EOF'\n{patch}EOF", login=False) for patch in patches])
    assert made(codex) == ["yes"] and "Not that one" in run.results[0]


def test_a_patch_that_deletes_is_saved_or_asks_as_rm_does_and_one_that_moves_passes(codex):
    guard(codex)
    for name in ("kept", "old"):
        (codex.project / name).write_text("text\n")
    deletion = codex.patch("*** Delete File: kept")
    codex.run([deletion])
    assert made(codex) == ["old"] and codex.tenterhook("undo", "--yes").returncode == 0
    codex.tenterhook("plugins", "disable", "checkpoints")
    move = codex.patch("*** Update File: old", "*** Move to: new", "@@", "-text", "+more")
    run = codex.run([deletion, move])
    assert made(codex) == ["kept", "new"] and "approval" in run.results[0]


def test_calls_from_javascript_are_judged(home, project):
    codex = ScriptingCodex(home, project)
    guard(codex, "@hookimpl\ndef pre_tool_use(event): return 'Not that one' if event.writes('no*') else None")
    run = codex.run([codex.bash("touch no1"), codex.write("no2", "text"), codex.write("yes", "text")])
    assert made(codex) == ["yes"] and all("Not that one" in result for result in run.results[:2])


def test_a_redaction_in_javascript_says_what_ran(home, project):
    codex = ScriptingCodex(home, project)
    guard(codex, enable=["redact"])
    (project / "notes").write_text(f"before {KEY} after\n")
    calls = [
        f"await tools.exec_command({{cmd: '{line}'}});" for line in ("touch ran; cat notes", "touch later")
    ]
    run = codex.run([codex.script("".join(calls))])
    assert (
        made(codex) == ["notes", "ran"] and KEY not in run.received and "before [REDACTED" in run.results[0]
    )
    assert "The call ran" in run.results[0] and "the rest of the script did not run" in run.results[0]


def test_gemini_may_not_search_for_the_file_to_edit(gemini):
    guard(gemini)
    settings = gemini.project / ".claude/settings.json"
    settings.parent.mkdir()
    settings.write_text("old")
    (gemini.project / "notes").write_text("old")
    change = {"old_string": "old", "new_string": "new", "instruction": "Renew it."}
    run = gemini.run(
        [{"tool": "replace", "input": {"file_path": name, **change}} for name in ("settings.json", "notes")]
    )
    assert settings.read_text() == "old" and "full path" in run.results[0]
    assert (gemini.project / "notes").read_text() == "new"


def test_a_redaction_in_gemini_is_shortened_as_the_original_would_be(gemini):
    guard(gemini, enable=["redact"])
    (gemini.project / "notes").write_text(f"before {KEY}\n")
    run = gemini.run([gemini.bash("seq 90000"), gemini.bash("cat notes; seq 90000")])
    plain, redacted = run.results
    assert "before [REDACTED" in redacted and "90000" in redacted and KEY not in run.received
    assert abs(len(redacted) - len(plain)) < 1000


def test_gemini_can_write_its_memory(gemini):
    guard(gemini)
    own = gemini.home / ".gemini"
    paths = [own / "tmp" / gemini.project.name / "memory/MEMORY.md", own / "GEMINI.md"]
    run = gemini.run([gemini.write(path, "A fact.") for path in paths])
    assert [path.exists() for path in paths] == [True, True], run.results
