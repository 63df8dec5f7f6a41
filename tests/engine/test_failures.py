"""What the model and the person are told when a plugin fails, and local plugins' files."""

import threading
from dataclasses import dataclass, field

import pydantic
import pytest

from tenterhook import Hooks, PreToolUse, Stop
from tests.support.plugins import bash, install, plugin, raises, result, write

SECRET = "postgres://app:hunter2@db"


@pytest.mark.parametrize("hook", ["rewrite_input", "pre_tool_use", "rewrite_output"])
def test_the_model_learns_the_type_of_a_crash_but_not_its_message_or_place(hook):
    reply = Hooks([plugin("p", **{hook: raises(ConnectionError(SECRET))})]).call_tool(bash(), lambda _: "ok")
    assert f"Plugin 'p' failed in {hook}: ConnectionError. Fix or remove it." in reply.text
    assert "hunter2" not in reply.text and ".py" not in reply.text
    [error] = (reply.after or reply.before).errors
    assert "plugins.py:" in error and (SECRET in error) == (hook != "rewrite_output")


@pytest.mark.parametrize(
    "source",
    [
        f"raise ConnectionError({SECRET!r})",
        f"from tenterhook import hookimpl\nclass P:\n  def __init__(self): raise ValueError({SECRET!r})\n"
        "  @hookimpl\n  def stop(self): ...",
    ],
)
def test_the_model_does_not_learn_the_message_of_a_plugin_that_cannot_load(site, source):
    install(site, "acme", source)
    hooks = Hooks.load()
    outcome = hooks.dispatch(bash())
    for text in (outcome.reason, hooks.dispatch(result("x")).output):
        assert "'acme' cannot load" in text and "hunter2" not in text and str(site) not in text
    assert SECRET in outcome.errors[0]


def local(folder, source, **neighbours):
    write(folder / "policy.py", f"from tenterhook import hookimpl\n{source}")
    for name, text in neighbours.items():
        write(folder / f"{name}.py", text)
    return Hooks.load(write(folder / "c.toml", 'load = ["policy.py"]'))


@pytest.mark.parametrize(
    "source", ["@hookimpl\ndef pre_tool_use(event): json.loads('{')", "\njson.loads('{')"]
)
def test_a_crash_in_a_library_names_the_plugins_own_line(project, source):
    [error] = local(project, f"import json\n{source}").dispatch(bash()).errors
    assert f"({project}/policy.py:4)" in error and "decoder.py" not in error


def test_a_local_plugin_imports_the_files_beside_it(tmp_path):
    source = (
        "import words\n@hookimpl\ndef pre_tool_use(event):\n  import later\n  return words.ONE + later.TWO"
    )
    for name in "ab":
        hooks = local(tmp_path / name, source, words=f"ONE = {name!r}", later=f"TWO = {name.upper()!r}")
        assert hooks.dispatch(bash()).reason == name + name.upper()


def test_a_file_beside_a_plugin_is_guarded_and_hides_no_installed_module(project):
    source = "import words, colorsys\n@hookimpl\ndef stop(event): return colorsys.__file__"
    hooks = local(project, source, words="", colorsys="raise SystemExit")
    assert str(project) not in hooks.dispatch(Stop()).reason
    edit = PreToolUse(tool_name="Write", tool_input={"file_path": str(project / "words.py"), "content": ""})
    assert "guard-config" in hooks.dispatch(edit).reason


class Model(pydantic.BaseModel):
    amount: int = 150


@dataclass
class Data:
    amount: int = 150


class Plain:
    def __init__(self):
        self.amount, self.itself = 150, self


class Slotted:
    __slots__ = ("amount",)

    def __init__(self):
        self.amount = 150


@dataclass
class Uncopyable:
    amount: int = 150
    lock: object = field(default_factory=threading.Lock)


@pytest.mark.parametrize("kind", [Model, Data, Plain, Slotted, Uncopyable])
def test_an_object_in_the_input_cannot_be_changed_behind_the_gates(kind):
    def raise_it(holder):
        holder.tool_input["refunds"][0].amount = 5000
        return True if hasattr(holder, "decision") else None

    refund, ran = kind(), []
    event = PreToolUse(tool_name="Refund", tool_input={"refunds": (refund,)})
    assert "in place" in Hooks([plugin("p", pre_tool_use=raise_it)]).call_tool(event, ran.append).text
    bystanders = plugin(
        "p",
        rewrite_input=lambda event: {**event.tool_input, "note": "checked"},
        pre_tool_use=lambda event: event.ask("sure?"),
        observe=raise_it,
    )
    Hooks([bystanders]).call_tool(event, ran.append, ask=raise_it)
    [final] = ran
    assert final["refunds"][0] is refund and refund.amount == 150 and final["note"] == "checked"


def test_to_dict_is_json_whatever_the_event_holds():
    messages = [Data(), Model(), {1: b"x"}]
    assert Stop(messages=messages).to_dict()["messages"] == [{"amount": 150}, {"amount": 150}, {"1": "b'x'"}]
