"""Settings are checked and converted to what the plugin's annotations ask for."""

from __future__ import annotations

import datetime
import enum
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, NotRequired, Protocol, TypedDict

import pydantic
import pytest

from tenterhook import Hooks, TenterhookError, hookimpl
from tests.support.plugins import bash, install, user_config, write


class Topic(TypedDict):
    keywords: list[str]
    notes: NotRequired[Path]
    below: NotRequired[list[Topic]]


@dataclass(frozen=True)
class Rule:
    name: str
    level: Literal["ask", "block"] = "ask"
    files: tuple[Path, ...] = ()
    topics: dict[str, Topic] = field(default_factory=dict)

    def __post_init__(self):
        if not self.name:
            raise ValueError("a rule needs a name")


class Chat(pydantic.BaseModel):
    token: str
    log: Path | None = None


class Colour(enum.Enum):
    RED = "red"


class Client(Protocol):
    def send(self): ...


class Acme:
    tenterhook_adds_up: ClassVar = ("folders",)

    def __init__(
        self,
        rules: list[Rule] | None = None,
        topic: Topic | None = None,
        folders: frozenset[Path] = frozenset(),
        words: Path | Literal["none"] = "none",
        chat: Chat | None = None,
        colour: Colour | None = None,
        since: datetime.date | None = None,
        tries: Annotated[int, pydantic.Field(gt=0)] = 1,
        anything: Any = None,
        client: Client | None = None,
        unknown: Missing = None,  # noqa: F821 - as if it were imported only for type checkers
        count=1,
    ):
        Acme.given = locals()

    @hookimpl
    def pre_tool_use(self, event):
        return None


@pytest.fixture
def configure(site, home):
    install(site, "acme", f"import sys\nAcme = sys.modules[{__name__!r}].Acme", attribute=":Acme")

    def load(text, **options):
        user_config(home, f"[plugins.acme]\n{text}")
        Hooks.load(**options)
        return Acme.given

    return load


def test_values_are_converted_and_paths_start_at_the_file(configure, home):
    folder = home / ".config/tenterhook"
    given = configure("""
rules = [{name = "a", files = ["x", "~/y", "/z"], topics.db = {keywords = [], notes = "db.md"}}]
topic = {keywords = ["sql"], below = [{keywords = ["join"]}]}
words = "none"
chat = {token = "t", log = "chat.log"}
colour = "red"
since = 2024-05-01
anything = [2024-05-01, inf]
unknown = 3
count = 7
""")
    files, topics = (
        (folder / "x", home / "y", Path("/z")),
        {"db": {"keywords": [], "notes": folder / "db.md"}},
    )
    assert given["rules"] == [Rule("a", "ask", files, topics)]
    assert given["topic"] == {"keywords": ["sql"], "below": [{"keywords": ["join"]}]}
    assert given["chat"] == Chat(token="t", log=folder / "chat.log")
    assert (given["words"], given["colour"], given["unknown"]) == ("none", Colour.RED, 3)
    assert given["anything"] == [given["since"], float("inf")] and given["since"] == datetime.date(2024, 5, 1)
    assert repr(given["count"]) == "7"


def test_each_layers_paths_start_at_its_own_file(configure, home, project):
    named = write(project / "sub/c.toml", "plugins.acme.folders = ['b']")
    given = configure("folders = ['a']", config=named, settings={"acme": {"folders": ["c"]}})
    assert given["folders"] == {home / ".config/tenterhook/a", project / "sub/b", project / "c"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("topic.keywords = 'sql'", "setting 'topic.keywords': it must be a list, not 'sql'."),
        ("topic = {}", "setting 'topic.keywords': it is missing."),
        ("topic.keyword = []", "setting 'topic.keyword': there is no such key."),
        ("topic = 3", "setting 'topic': it must be a table, not 3."),
        ("rules = [{name = 'a'}, {name = 'b', lvl = 1}]", "setting 'rules[1].lvl': there is no such key."),
        (
            "rules = [{name = 'a', topics.x = {keywords = [1]}}]",
            "'rules[0].topics.x.keywords[0]': it must be a s",
        ),
        ("rules = [{name = ''}]", "setting 'rules[0]': a rule needs a name."),
        ("chat = {token = 't', extra = 1}", "setting 'chat.extra': there is no such key."),
        ("chat.token = ['hunter2']", "setting 'chat.token': it must be a string, not '[hidden]'."),
        ("tries = 0", "setting 'tries': it must be greater than 0, not 0."),
        ("tries = '2'", "setting 'tries': it must be an integer, not '2'."),
        ("count = 'x'", "setting 'count': it must be an integer or a number, not 'x'."),
        ("disable = ['log']", "it belongs above the first [table] line."),
    ],
)
def test_a_wrong_setting_names_the_file_the_table_and_the_key(configure, home, text, message):
    with pytest.raises(TenterhookError) as caught:
        configure(text)
    assert str(caught.value).startswith(f"{home}/.config/tenterhook/config.toml: [plugins.acme]: ")
    assert message in str(caught.value)


def test_a_program_can_give_its_own_objects_to_a_class(project):
    client, rule = object(), Rule("a")
    Hooks([Acme], settings={"Acme": {"client": client, "rules": [rule], "anything": (1,), "words": "w"}})
    assert (Acme.given["client"], Acme.given["rules"]) == (client, [rule])
    assert (Acme.given["anything"], Acme.given["words"]) == ((1,), project / "w")


def test_a_missing_setting_is_named_with_its_table(site):
    install(site, "chat", "class Chat:\n    def __init__(self, url): ...", attribute=":Chat")
    assert "needs the setting 'url', in the table [plugins.chat]" in Hooks.load().dispatch(bash()).reason


def test_installed_plugins_can_be_named_and_no_config_is_read(home):
    user_config(home, "broken")
    hooks = Hooks(["limits"], settings={"limits": {"max_tool_calls": 1}})
    assert [hooks.dispatch(bash(session_id="s")).plugin for _ in range(2)] == [None, "limits"]
    with pytest.raises(TenterhookError, match="Did you mean 'limits'"):
        Hooks(["limit"])
    with pytest.raises(TenterhookError, match="no plugin was given by that name"):
        Hooks(["limits"], settings={"redact": {}})
    with pytest.raises(TypeError, match="takes a list"):
        Hooks("limits")


def test_pydantic_is_imported_only_for_a_plugins_settings(home):
    user_config(home, "enable = ['limits']")
    code = """
import sys, tenterhook
for settings in ({}, {"limits": {"max_repeats": 3}}):
    tenterhook.Hooks.load(settings=settings)
    print("pydantic" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["False", "True"]
