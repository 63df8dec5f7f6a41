"""Settings of other shapes than the built-in clients', and the editing of JSON as text."""

import json
import os
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tenterhook._process.doctor import check_client
from tenterhook._process.install import plan_install, plan_uninstall, write_launcher
from tenterhook.hosts._json_text import JsonText
from tenterhook.hosts.install import Entry, Installer
from tenterhook_plugins.clients.claude_code import ClaudeCode


class Flat(Installer):
    """Handlers with no groups around them, as in Cursor."""

    grouped = False
    required = {"version": 1}  # noqa: RUF012

    def handler(self, entry):
        return {"command": entry.command, "timeout": entry.timeout, "failClosed": entry.guards}


class Script(Installer):
    """One JavaScript file that is wholly ours, as in opencode and pi."""

    def entries(self, path):
        table = re.search(r"const HOOKS = (.*);", Path(path).read_text())[1] if os.path.exists(path) else "{}"
        return [Entry(path, event, *rest) for event, rest in json.loads(table).items()]

    def write(self, path, entries):
        return {path: f"const HOOKS = {json.dumps({e.event: [e.command, e.timeout] for e in entries})};\n"}

    def remove(self, path):
        return {path: None}


@pytest.mark.parametrize(("kind", "left"), [(Installer, {}), (Flat, {"version": 1}), (Script, None)])
def test_install_doctor_and_uninstall_serve_each_shape(kind, left, home):
    class Acme(ClaudeCode):
        program, user_settings = "", "~/.acme/hooks"
        installer = f"{__name__}:{kind.__name__}"

    client, path = Acme(), home / ".acme/hooks"
    write_launcher()
    plan_install(client, "user", 70).carry_out()
    assert not plan_install(client, "user").changes
    findings = list(check_client(client))
    assert [finding.level for finding in findings] == ["ok", "ok"] and "probe was blocked" in findings[1].text
    plan_uninstall(client, "user").carry_out()
    assert (json.loads(path.read_text()) if path.exists() else None) == left


WORDS = st.sampled_from(["a", "b", "//", '"', "/*", "},", "\\", "é"])
VALUES = st.recursive(
    WORDS | st.none(), lambda v: st.lists(v, max_size=3) | st.dictionaries(WORDS, v, max_size=3)
)
GAPS = st.sampled_from(["", " ", "\n", "\r\n\t", '/* ¶ ", } */', '// ¶ ", ]\n'])


@settings(max_examples=60)
@given(st.dictionaries(WORDS, VALUES, min_size=1, max_size=3), st.data())
def test_an_edit_changes_one_value_and_keeps_every_comment(document, data):
    tokens = re.findall(r'"(?:[^"\\]|\\.)*"|null|\S', json.dumps(document))
    text = "".join(token + data.draw(GAPS) for token in tokens)
    keys, parent = [data.draw(st.sampled_from(list(document)))], document
    while isinstance(child := parent[keys[-1]], dict | list) and child and data.draw(st.booleans()):
        parent = child
        keys.append(data.draw(st.sampled_from(list(child) if isinstance(child, dict) else range(len(child)))))
    file = JsonText(text, comments=True)
    file.remove(keys)
    del parent[keys[-1]]
    assert file.get() == document
    if isinstance(parent, dict):
        file.put([*keys[:-1], "new"], parent.setdefault("new", {"x": [1]}))
    else:
        file.put([*keys[:-1], len(parent)], "new")
        parent.append("new")
    assert file.get() == document and file.text.count("¶") == text.count("¶")


@pytest.mark.parametrize("items", ["[1]", "[ 1, 2 ]", "[\n    1\n  ]", "[1 // one\n  ]"])
def test_adding_an_item_and_taking_it_out_leaves_the_layout_as_it_was(items):
    text = f'{{\n  "items": {items}\n}}\n'
    file = JsonText(text, comments=True)
    place = ["items", len(file.get(["items"]))]
    file.put(place, {"new": True})
    file.remove(place)
    assert file.text == text
