"""Subagents, compaction and notifications."""

import json

import pytest

from tenterhook import Notification, PreCompact, SubagentStart, SubagentStop
from tests.plugins.command_hooks.support import configure, fire, prints, problems, specific


@pytest.mark.parametrize(
    ("kind", "field"),
    [
        (SubagentStart, "agent_type"),
        (SubagentStop, "agent_type"),
        (PreCompact, "trigger"),
        (Notification, "notification_type"),
    ],
)
def test_each_matches_on_its_own_field_and_only_a_stop_can_be_blocked(project, kind, field):
    configure("cat >seen; echo No. >&2; exit 2", on=kind.__name__, matcher="wanted")
    assert not fire(kind).notes and not (project / "seen").exists()
    outcome = fire(kind, metadata={"tenant": "acme"}, **{field: "wanted"})
    seen = json.loads((project / "seen").read_text())
    assert (seen["hook_event_name"], seen[field]) == (kind.__name__, "wanted") and "metadata" not in seen
    if kind is SubagentStop:
        assert outcome.reason == "No."
    else:
        assert not outcome.blocked and "cannot block" in problems(outcome)[0]


def test_context_goes_to_a_subagent():
    configure(prints(specific("SubagentStart", additionalContext="Be brief.")), on="SubagentStart")
    assert fire(SubagentStart).context == ("Be brief.",)
