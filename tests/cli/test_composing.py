"""Plugins together, through the real loop."""

import itertools
import json

import pytest

from tests.support.agent import bash, run
from tests.support.cli import cli
from tests.support.plugins import install, plugin, user_config, write


@pytest.mark.parametrize("order", list(itertools.permutations(["trim", "redact", "audit"])))
def test_a_trimmer_a_redactor_and_an_auditor_work_together_in_any_order(order, project):
    rows = []
    plugins = {
        "trim": plugin("trim", rewrite_output=lambda event: event.output[:30]),
        "redact": plugin("redact", rewrite_output=lambda event: event.output.replace("sk-123", "***")),
        "audit": plugin(
            "audit", observe=lambda e: rows.append(e.to_dict()) if hasattr(e, "output") else None
        ),
    }
    write(project / "file", "key sk-123\n" + "x" * 99)
    chat = run([bash("cat file")], [plugins[name] for name in order])
    assert chat.outputs[0].startswith("key ***") and len(chat.outputs[0]) <= 30
    assert len(rows) == 1 and "sk-123" not in json.dumps([rows, chat.model.requests])


@pytest.mark.parametrize("step", [1, -1])
def test_the_question_shows_the_rewritten_command_which_runs_once(step, project):
    write(project / "npm", 'echo "$1" >> ran')
    rewriter = plugin(
        "ci", rewrite_input=lambda e: {"command": e.tool_input["command"].replace("install", "ci")}
    )
    asker = plugin("asker", pre_tool_use=lambda event: event.ask("npm"))
    asked = []
    run([bash("sh npm install")], [rewriter, asker][::step], ask=lambda o: asked.append(o.tool_input) or True)
    assert asked == [{"command": "sh npm ci"}] and (project / "ran").read_text() == "ci\n"


@pytest.mark.parametrize(
    "body",
    [
        "raise RuntimeError('boom')",
        "print('hello'); return 'no'",
        "sys.exit(0)",
        "pass\nimport nowhere",
        None,
    ],
)
def test_a_broken_guard_or_config_refuses_the_call_by_name(body, site, home, project, serve):
    culprit = "culprit" if body else str(user_config(home, "disable = ["))
    install(
        site, "culprit", f"import sys, tenterhook\n@tenterhook.hookimpl\ndef pre_tool_use(event):\n    {body}"
    )
    serve(bash("touch ran"))
    done = cli("run", "go")
    assert not (project / "ran").exists()
    assert culprit in done.stderr and "Traceback" not in done.stderr and "hello" not in done.stdout


def test_a_disabled_plugin_is_never_imported(site, home, project, serve):
    install(site, "marker", "open('marker', 'w').close()")
    user_config(home, 'disable = ["marker"]')
    serve(bash("touch ran"))
    assert cli("run", "go").exit_code == 0
    assert [path.name for path in project.iterdir()] == ["ran"]
