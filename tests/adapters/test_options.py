"""What all adapters share, seen through the one that needs no extra."""

import asyncio
import importlib
import logging
import re
import sys
from pathlib import Path

import pytest
from anthropic import beta_tool
from anthropic.lib.tools import ToolError
from hypothesis import given
from hypothesis import strategies as st

from tenterhook import Hooks, Note, Outcome, TenterhookError, adapters
from tenterhook.adapters.anthropic import guard_tools
from tenterhook.hosts.frameworks import Names, pack, run_blocking, unpack
from tests.support.adapters import Policy
from tests.support.hosts import TOOLS
from tests.support.plugins import plugin, raises

names = st.sampled_from("abcde")


@beta_tool
def run_shell(cmd: str, command: str = "") -> str:
    return f"ran {cmd}"


@given(
    st.lists(st.tuples(names, names), unique_by=(lambda pair: pair[0], lambda pair: pair[1])).map(dict),
    st.dictionaries(names, st.integers()),
)
def test_mapping_loses_no_argument_and_mixes_none_up(renames, arguments):
    mapping = Names("Bash", renames)
    ours = mapping.for_hooks(arguments)
    assert mapping.for_app(ours) == arguments
    assert all(ours.get(new) == arguments.get(old) for old, new in renames.items())


def test_a_decoy_under_our_name_does_not_hide_the_real_argument():
    [tool] = guard_tools(Policy().hooks, [run_shell], tools=TOOLS)
    with pytest.raises(ToolError, match="off limits"):
        tool.call({"cmd": "FORBIDDEN", "command": "ls"})


def test_a_bare_name_maps_only_the_tool():
    policy = Policy()
    guard_tools(policy.hooks, [run_shell], tools={"run_shell": "Shell"})[0].call({"cmd": "ls"})
    assert (policy.events[0].tool_name, policy.events[0].tool_input) == ("Shell", {"cmd": "ls"})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tools": [run_shell]}, "cannot be a list"),
        ({"tools": {run_shell: "Bash"}}, "the tools' names"),
        ({"tools": {"run_shell": {"cmd": "command"}}}, "a name or a pair"),
        ({"tools": {"run_shell": ("Bash", {"cmd": 1})}}, "a name or a pair"),
        ({"tools": {"run_shell": ("Bash", {"a": "command", "b": "command"})}}, "the same name"),
        ({"permission_mode": "strcit"}, "'default' or 'strict'"),
        ({"cwd": "nowhere"}, "nowhere is not a folder"),
        ({"aks": print}, "no option 'aks'"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises((TenterhookError, TypeError), match=message):
        guard_tools(Hooks(), [run_shell], **options)


def test_plugins_in_place_of_hooks_are_refused():
    with pytest.raises(TypeError, match=r"Hooks\.load"):
        guard_tools([Policy()], [run_shell])


def test_a_misspelt_tool_name_is_reported(caplog):
    guard_tools(Hooks(), [run_shell], tools={"run_shel": "Bash"})
    assert "maps 'run_shel', but the tools are: run_shell" in caplog.text


def test_notes_go_to_the_logger_as_harmless_text(caplog):
    noisy = plugin(
        "noisy", pre_tool_use=lambda event: event.notify("\x1b[2J%s"), post_tool_use=raises(OSError())
    )
    with caplog.at_level(logging.INFO, "tenterhook"):
        guard_tools(Hooks([noisy]), [run_shell])[0].call({"cmd": "ls"})
    assert [record.levelname for record in caplog.records] == ["INFO", "ERROR"]  # a failure is logged once
    assert caplog.messages[0] == r"noisy: \x1b[2J%s"


def test_the_folder_and_mode_reach_the_event(tmp_path):
    policy = Policy()
    [tool] = guard_tools(policy.hooks, [run_shell], cwd=tmp_path, permission_mode="strict")
    with pytest.raises(ToolError, match="mode is strict"):
        tool.call({"cmd": "ls"})
    assert policy.events[0].cwd == policy.events[0].project_dir == str(tmp_path)


@pytest.mark.parametrize(
    "extra", ["claude-agent-sdk", "pydantic-ai", "langchain", "strands", "openai-agents"]
)
def test_a_missing_extra_gives_the_install_line(extra, monkeypatch):
    package = extra.replace("-", "_")
    framework = package.removeprefix("openai_")
    for name in list(sys.modules):
        if name.partition(".")[0] == framework or name == f"tenterhook.adapters.{package}":
            monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, framework, None)
    with pytest.raises(ImportError, match=rf"pip install .*'{extra}[\w-]*[<>]"):
        importlib.import_module(f"tenterhook.adapters.{package}")


def test_a_paused_call_of_version_one_is_read_and_a_later_one_refused():
    fields = {"decision": "ask", "reason": "why", "plugin": "p", "halt": False, "answer": None}
    fields |= {"tool_name": "Bash", "tool_input": {"command": "ls"}, "output": None, "tool_response": None}
    stored = {"version": 1, "outcome": {**fields, "notes": [["why", "ask", "p"]]}}
    assert unpack(stored) == Outcome(**fields, notes=(Note("why", "ask", "p"),))
    assert pack(unpack(stored)) == stored
    with pytest.raises(TenterhookError, match="format version 2"):
        unpack({**stored, "version": 2})


def test_run_blocking_refuses_a_coroutine_that_waits():
    with pytest.raises(TenterhookError, match="blocking=True"):
        run_blocking(asyncio.sleep(0))


def test_our_adapters_import_only_public_names():
    sources = "\n".join(path.read_text() for path in Path(adapters.__file__).parent.glob("*.py"))
    modules = set(re.findall(r"(?m)^ *(?:from|import) (tenterhook[\w.]*)", sources))
    assert "tenterhook.hosts.frameworks" in modules
    assert not [name for name in modules if "._" in name and not name.startswith("tenterhook.adapters.")]
