import pytest

from tenterhook import Block, Hooks, Notification, PermissionRequest, Stop, SubagentStop
from tenterhook_plugins import alerts
from tenterhook_plugins.alerts import Alerts
from tests.support.agent import bash, run
from tests.support.plugins import plugin, write

RECORD = "printf '%s\\n' {message} >> told"
ASKING = "The agent needs your permission to use Bash."


def told(project):
    lines = (project / "told").read_text().splitlines() if (project / "told").exists() else []
    return [line.replace(f"In {project.name}: ", "") for line in lines]


def test_our_agent_alerts_before_a_question_and_only_at_the_real_end(project):
    def ask(outcome):
        return told(project) == [ASKING]

    strict = plugin(
        "strict",
        pre_tool_use=lambda event: event.ask("sure?"),
        stop=lambda event: None if event.stop_hook_active else "Go on.",
    )
    chat = run([bash("true"), "Done.", "Really."], [Alerts(RECORD), strict], ask=ask)
    assert chat.errors == [False] and told(project) == [ASKING, "The agent has finished."]


def test_giving_up_is_told_as_such(project):
    Hooks([Alerts(RECORD), plugin("tests", stop=lambda event: Block("no", halt=True))]).dispatch(Stop())
    assert told(project) == ["The agent has stopped, but tests is not satisfied."]


def test_a_clients_question_is_told_once(project):
    hooks = Hooks([Alerts(RECORD)])
    hooks.dispatch(PermissionRequest(tool_name="Bash"))
    hooks.dispatch(Notification(message="Again", notification_type="permission_prompt"))
    hooks.dispatch(Notification(message="Still there?", notification_type="idle_prompt"))
    assert told(project) == [ASKING, "Still there?"]


def test_nothing_is_told_when_nobody_is_needed(project):
    hooks = Hooks([Alerts(RECORD), plugin("yes", permission_request=lambda event: event.allow())])
    for event in (
        PermissionRequest(tool_name="Bash"),
        SubagentStop(),
        Notification(notification_type="auth_success"),
    ):
        assert not hooks.dispatch(event).errors
    assert "would alert" in hooks.dispatch(Stop(dry_run=True)).notices[0]
    assert told(project) == []


@pytest.mark.parametrize(
    ("spelling", "start"), [("{message}", ""), ('"It\'s {message}"', "It's "), ("'A \"{message}'", 'A "')]
)
def test_a_message_is_never_shell_text(project, spelling, start):
    message = "a  b '\"; $(touch no) `touch no` *"
    Hooks([Alerts(RECORD.replace("{message}", spelling))]).dispatch(Notification(message=message))
    assert told(project) == [start + message] and not (project / "no").exists()


@pytest.mark.parametrize(("run", "program"), [(alerts._DESKTOP, "notify-send"), (alerts._MACOS, "osascript")])
def test_the_desktops_notifier_gets_the_message_last(project, monkeypatch, run, program):
    monkeypatch.setenv("PATH", str(project))
    assert "[plugins.alerts]" in Hooks([Alerts(run)]).dispatch(Stop()).notices[0]
    for name in program, "osascript":
        write(project / name, '#!/bin/sh\nfor last; do :; done; echo "$last" >> told').chmod(0o755)
    assert not Hooks([Alerts(run)]).dispatch(Stop()).notes
    assert told(project) == ["The agent has finished."]


def test_a_message_inside_applescript_is_refused():
    with pytest.raises(ValueError, match="inside the code of another program"):
        Alerts("""osascript -e 'display notification "{message}"'""")
