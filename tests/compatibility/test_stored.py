"""Files as a release stored them. The samples are never edited: a new format gets a new folder."""

import json
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from tenterhook import Hooks, Stop, data_dir
from tenterhook.cli import main
from tenterhook_plugins import summary
from tenterhook_plugins.permissions import offers
from tests.support.plugins import bash, plugin

V1 = Path(__file__).with_name("stored_v1")


@pytest.fixture(autouse=True)
def stored_data():
    shutil.copytree(V1 / "data", data_dir())


def test_a_plugins_state_opens():
    outcome = Hooks([summary]).dispatch(Stop(session_id="sample"))
    assert outcome.notices == ("session used 3 tool calls (0 blocked, 1 failed)",)


def test_the_continuation_count_opens():
    hooks = Hooks([plugin("gate", stop=lambda event: "More.")])
    assert "Gave up after 8" in hooks.dispatch(Stop(session_id="sample", stop_hook_active=True)).errors[0]


def test_trusted_folders_open():
    hooks = Hooks([plugin("gate", pre_tool_use=lambda event: None if event.trusted else "No.")])
    assert [hooks.dispatch(bash(cwd=folder)).blocked for folder in ("/srv/shop", "/srv")] == [False, True]


def test_config_opens():
    hooks = Hooks.load(V1 / "config.toml")
    outcomes = [hooks.dispatch(bash(command)) for command in ("ls", "git push -f", "terraform destroy -x")]
    assert [outcome.decision for outcome in outcomes] == ["pass", "block", "block"]
    assert outcomes[0].notes == ()


def test_the_audit_log_opens_with_its_records_of_undos():
    table, records = (CliRunner().invoke(main, ["audit", *more]).stdout for more in ([], ["--json"]))
    assert "took back turn 4: app.py, notes/caf\u00e9.txt" in table
    stored = b"".join((V1 / "data" / name).read_bytes() for name in ("audit.jsonl", "undos.jsonl"))
    assert list(map(json.loads, records.splitlines())) == list(map(json.loads, stored.splitlines()))


def test_the_latest_question_opens():
    question, offer = offers.latest("/srv/shop/src")
    assert "`docker rm devdb`" in question
    assert offer.entries == ["docker rm devdb"]
