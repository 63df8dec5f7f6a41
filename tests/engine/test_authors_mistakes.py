"""An author is told what is wrong with a plugin, and where. The model is not."""

import logging

import pytest

import tenterhook
from tenterhook import Event, Hooks, PostToolUse, PreToolUse, Stop, TenterhookError, ToolEvent, hookimpl
from tenterhook.testing import HookTester
from tests.support.cli import cli
from tests.support.plugins import bash, gate_source, install, plugin, result, user_config, write


def look_up(name):
    return {}[name]


def test_the_tester_shows_the_whole_traceback():
    tester = HookTester(plugin("p", pre_tool_use=lambda event: look_up("x")))
    with pytest.raises(
        AssertionError, match=r"(?s)Traceback.*in look_up\n +return \{\}\[name\].*KeyError: 'x'"
    ):
        tester.bash("ls")


def test_the_logger_gets_the_traceback_and_the_model_does_not(caplog):
    outcome = Hooks([plugin("p", pre_tool_use=lambda event: look_up("x"))]).dispatch(bash())
    [record] = caplog.records
    assert (record.name, record.levelno, record.exc_info[0]) == ("tenterhook", logging.ERROR, KeyError)
    assert "in look_up" in caplog.text and "look_up" not in outcome.reason and __file__ not in outcome.reason


def test_the_logged_traceback_of_a_mask_does_not_quote_the_text(caplog):
    Hooks([plugin("p", rewrite_output=lambda event: look_up(event.output))]).dispatch(result("hunter" + "2"))
    assert "in look_up" in caplog.text and "KeyError" in caplog.text and "hunter2" not in caplog.text


@pytest.mark.parametrize("call", ["helper()", "@hookimpl\ndef pre_tool_use(event):\n    helper()"])
def test_check_shows_the_whole_traceback_of_an_import_or_a_hook(call, home):
    write(home / "p.py", f"from tenterhook import hookimpl\ndef helper():\n    1 / 0\n{call}\n")
    user_config(home, "load = ['~/p.py']")
    first, *rest = cli("check", "ls").stderr.split("File ")[1:]
    assert "p.py" in first and "line 3, in helper\n    1 / 0" in rest[-1]


@pytest.mark.parametrize(
    "annotation", [PostToolUse, "PostToolUse", "tenterhook.PostToolUse", PostToolUse | Stop]
)
def test_another_hooks_event_in_an_annotation_is_an_error(annotation):
    @hookimpl
    def pre_tool_use(event: annotation): ...

    with pytest.raises(TenterhookError, match="pre_tool_use is given a PreToolUse, not a PostToolUse"):
        Hooks([pre_tool_use])


@pytest.mark.parametrize("annotation", [Event, ToolEvent, PreToolUse | Stop, object, "Unknown", "not valid"])
def test_a_wider_or_unclear_annotation_is_no_error(annotation):
    @hookimpl
    def pre_tool_use(event: annotation):
        return "no"

    assert Hooks([pre_tool_use]).dispatch(bash()).reason == "no"


@pytest.mark.parametrize(
    ("requirement", "is_too_new"),
    [
        ("tenterhook>=99", True),
        ("Tenterhook[mcp] (~=99.1)", True),
        ("tenterhook==99.*", True),
        (f"tenterhook>{tenterhook.__version__}", True),
        (f"tenterhook>={tenterhook.__version__}", False),
        ("tenterhook==0.1.0", False),
        ("tenterhook>=99; extra == 'next'", False),
        ("tenterhook-acme>=99", False),
    ],
)
def test_a_plugin_that_needs_a_later_release_says_to_upgrade(site, requirement, is_too_new):
    metadata = install(site, "acme", gate_source("it ran")) / "METADATA"
    metadata.write_text(f"{metadata.read_text()}Requires-Dist: {requirement}\n")
    assert ("Upgrade tenterhook" if is_too_new else "it ran") in Hooks.load().dispatch(bash()).reason


@pytest.mark.parametrize("text", ["future = 1", "plugins.permissions.future = 1"])
def test_a_setting_that_a_later_release_may_have_says_to_upgrade(home, text):
    user_config(home, text)
    with pytest.raises(TenterhookError, match="from a later tenterhook, upgrade"):
        Hooks.load()


def test_a_hook_that_a_later_release_may_have_says_to_upgrade():
    with pytest.raises(TenterhookError, match="from a later tenterhook, upgrade"):
        Hooks([plugin("p", post_compact=print)])
