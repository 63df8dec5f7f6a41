"""Each recipe, as a shell script and as a Python plugin, in our agent."""

import json
import os
import runpy
import shutil
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace

import pytest

from tenterhook_plugins.command_hooks import CommandHooks
from tenterhook_plugins.mcp import Mcp
from tests.plugins.command_hooks.support import configure, entry
from tests.plugins.mcp.support import plain, text
from tests.support.agent import bash, call, run

SCRIPTS = Path(__file__).with_name("scripts")
PLUGINS = Path(__file__).parents[3] / "examples/recipes"


@pytest.fixture(params=["shell", "python"])
def recipe(request, home):
    def recipe(name, on, matcher=""):
        if request.param == "python":
            return SimpleNamespace(**runpy.run_path(str(PLUGINS / f"{name}.py")))
        if not shutil.which("jq"):
            pytest.skip("the scripts need jq")
        configure(entry(f"~/.claude/hooks/{name}.sh", timeout=5), on=on, matcher=matcher)
        shutil.copytree(SCRIPTS, home / ".claude/hooks")
        return CommandHooks()

    return recipe


@pytest.fixture
def program(home, monkeypatch):
    """Put a stand-in for a program on the PATH."""

    def program(name, script):
        (home / name).write_text(f"#!/bin/sh\n{script}\n")
        (home / name).chmod(0o755)
        monkeypatch.setenv("PATH", str(home), prepend=os.pathsep)

    return program


def records(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_destructive_commands_are_blocked(recipe, project):
    (project / "build").mkdir()
    calls = map(bash, ["rm -rf build", "dd if=absent of=copy", "mkfs.absent", "echo fine"])
    chat = run(calls, [recipe("block_destructive", "PreToolUse", "Bash")])
    blocked = [f"Destructive command blocked: {words}" for words in ("rm -rf", "dd if=", "mkfs")]
    assert chat.outputs == [*blocked, "fine\n"] and chat.errors == [True, True, True, False]
    assert (project / "build").exists()


@pytest.mark.parametrize("recipe", ["python"], indirect=True)
@pytest.mark.parametrize(
    ("command", "decision"),
    [
        ("rm -fr a", "block"),
        ("env A=1 /bin/rm --force -R a", "block"),
        ("bash -c 'dd bs=1 if=a'", "block"),
        ("echo rm -rf mkfs", "pass"),
        ("rm -f a", "pass"),
    ],
)
def test_the_plugin_goes_by_what_would_run(recipe, hooktester, command, decision):
    assert hooktester(recipe("block_destructive", "PreToolUse")).bash(command).decision == decision


@pytest.mark.parametrize("recipe", ["python"], indirect=True)
@pytest.mark.parametrize("command", ["echo 'npm install; done'", "npm install; npm install left-pad"])
def test_the_plugin_rewrites_nothing_but_a_bare_install(recipe, hooktester, command):
    assert hooktester(recipe("npm_ci", "PreToolUse")).bash(command).tool_input == {"command": command}


def test_npm_install_becomes_npm_ci(recipe, program):
    program("npm", 'echo "npm: $*"')
    calls = map(bash, ["npm install", "npm install && npm test", "npm install left-pad"])
    chat = run(calls, [recipe("npm_ci", "PreToolUse", "Bash")])
    assert chat.outputs == ["npm: ci\n", "npm: ci\nnpm: test\n", "npm: install left-pad\n"]


def test_the_modification_time_is_context(recipe, project):
    (project / "a b.txt").write_text("text")
    os.utime(project / "a b.txt", (0, datetime(2020, 2, 3, 4, 5).timestamp()))
    chat = run([call("Read", file_path="a b.txt")], [recipe("modification_time", "PreToolUse", "Read")])
    assert chat.outputs == ["text\n\nLast modified: 2020-02-03 04:05"]


def test_lock_files_are_allowed_in_strict_mode(recipe, project):
    calls = [call("Write", file_path=name, content="x") for name in ("uv.lock", "main.py")]
    run(calls, [recipe("allow_lock_files", "PreToolUse", "Write|Edit")], permission_mode="strict")
    assert os.listdir(project) == ["uv.lock"]


def test_an_audit_record_is_appended(recipe, project):
    run([bash("echo 你好"), call("Glob", pattern="*")], [recipe("audit_record", "PostToolUse")])
    logged = [(record["tool"], record["input"]) for record in records(project / "audit.jsonl")]
    assert logged == [("Bash", {"command": "echo 你好"}), ("Glob", {"pattern": "*"})]


def test_a_type_checker_runs_after_write(recipe, program, project):
    program("mypy", '! grep -n wrong "$2"')
    files = {"bad.py": "wrong", "good.py": "right", "notes.txt": "wrong"}
    calls = [call("Write", file_path=name, content=content) for name, content in files.items()]
    chat = run(calls, [recipe("type_check", "PostToolUse", "Write")])
    feedback = [output.partition("\n\n")[2].strip() for output in chat.outputs]
    assert feedback == ["Type errors:\n1:wrong", "", ""] and (project / "bad.py").exists()


def test_the_model_is_warned_about_deprecations(recipe):
    chat = run([bash("printf Deprecated"), bash("printf fine")], [recipe("warn_deprecated", "PostToolUse")])
    warning = "The output has a deprecation warning. Prefer the replacement that it names."
    assert chat.outputs == [f"Deprecated\n\n{warning}", "fine"] and not any(chat.errors)


def test_passwords_in_mcp_output_are_masked(recipe, project):
    results = [
        text("user=ann password=hunter2"),
        {"content": [], "structuredContent": {"password": "hunter2"}},
    ]
    calls = [call("mcp__db__echo", result=result) for result in results]
    chat = run(calls, [Mcp({"db": plain("echo")}), recipe("mask_passwords", "PostToolUse", "mcp__.*")])
    assert chat.outputs == ["user=ann password=***", '{"password": "***"}']
    assert "hunter2" not in str([event.tool_response for event in chat.events("PostToolUse")])


def test_failures_are_logged(recipe, project):
    run([bash("true"), bash("printf oops; exit 3")], [recipe("log_failures", "PostToolUseFailure")])
    failure = {"tool": "Bash", "type": "exit_code", "error": "Exit code 3\noops"}
    assert records(project / "failures.jsonl") == [failure]


def test_every_bash_command_is_logged(recipe, home):
    run(
        [bash("true"), call("Glob", pattern="*"), bash("false")],
        [recipe("log_commands", "PreToolUse", "Bash")],
    )
    assert (home / "bash-commands.log").read_text() == "true\nfalse\n"
