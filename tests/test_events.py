"""Events and outcomes as data."""

import copy
import dataclasses
import json
import pickle
from typing import ClassVar

import pytest

from tenterhook import Block, Event, Hooks, PreToolUse, Stop, TenterhookError
from tests.support.plugins import bash, plugin


class Deploy(Event):
    TARGETS: ClassVar[list[str]] = ["staging", "live"]
    target: str
    labels: dict[str, str] = {}  # noqa: RUF012


def test_events_have_defaults_and_survive_json(project):
    event = bash(transcript_path=project / "t", agent_id=None)
    assert (event.cwd, event.project_dir, event.hook_event_name) == (str(project), str(project), "PreToolUse")
    assert PreToolUse(**json.loads(json.dumps(event.to_dict()))) == event == copy.deepcopy(event)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({}, "needs tool_name"),
        ({"tool_name": "T", "tool_inputs": {}}, "Did you mean 'tool_input'"),
        ({"tool_name": "T", "tool_input": "ls"}, "must be dict"),
    ],
)
def test_a_wrong_event_says_why(fields, message):
    with pytest.raises(TypeError, match=message):
        PreToolUse(**fields)


def test_effects_outside_a_hook_say_why():
    with pytest.raises(TenterhookError, match="inside a hook"):
        bash().ask("?")


def test_an_outcome_can_be_rebuilt_from_its_fields():
    outcome = Hooks([plugin("p", pre_tool_use=lambda event: event.ask("why"))]).dispatch(bash())
    assert type(outcome)(**vars(outcome)) == outcome


def test_a_plugins_event_is_a_frozen_keyword_only_dataclass_without_a_decorator():
    event = Deploy(target="staging")
    assert [field.name for field in dataclasses.fields(event)][-2:] == ["target", "labels"]
    assert event.replace(target="live") == dataclasses.replace(event, target="live") == Deploy(target="live")
    assert pickle.loads(pickle.dumps(event)) == event
    with pytest.raises(dataclasses.FrozenInstanceError):
        event.target = "live"
    with pytest.raises(TypeError):
        Deploy("staging")
    with pytest.raises(TypeError, match="target must be str, not int"):
        event.replace(target=3)


def test_each_event_gets_its_own_copy_of_a_mutable_default():
    Deploy(target="a").labels["changed"] = "yes"
    assert Deploy(target="b").labels == {}


def test_an_empty_original_input_is_not_taken_for_a_missing_one():
    assert bash().original_input == {"command": "ls"}
    assert bash(original_input={}).original_input == {}


def test_an_event_that_a_hook_was_given_can_be_pickled():
    seen = []
    Hooks([plugin("p", pre_tool_use=lambda event: seen.append(pickle.dumps(event)))]).dispatch(bash())
    assert pickle.loads(seen[0]) == bash()


@pytest.mark.parametrize(
    ("arguments", "message"), [([3], "reason must be str"), (["no", "yes"], "halt must")]
)
def test_a_wrong_block_says_why(arguments, message):
    with pytest.raises(TypeError, match=message):
        Block(*arguments)


@pytest.mark.parametrize(("answer", "gave_up"), [("again", True), (Block("enough", halt=True), False)])
def test_an_outcome_tells_the_cap_on_continuations_from_a_plugins_halt(answer, gave_up):
    outcome = Hooks([plugin("p", stop=lambda event: answer)], max_continuations=0).dispatch(Stop())
    assert (outcome.halt, outcome.gave_up) == (True, gave_up)


def test_a_subclass_may_change_an_inherited_default_without_annotating_it():
    class Refund(PreToolUse):
        tool_name = "refund"

    assert Refund().tool_name == "refund"
