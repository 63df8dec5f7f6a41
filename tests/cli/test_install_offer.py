"""What `install` asks in a terminal."""

import tomllib

import pytest

from tenterhook.cli import install
from tests.support.install import FILES, put
from tests.support.terminal import exit_code, spawn

SCRATCH = ["/tmp", "$TMPDIR"]


@pytest.fixture
def config(home):
    return home / ".config/tenterhook/config.toml"


@pytest.fixture
def answer(monkeypatch):
    """Makes the offer, and returns the questions that it put."""

    def answer(agrees):
        questions = []
        monkeypatch.setattr(install, "_agrees", lambda question: questions.append(question) or agrees)
        install._offer_built_ins()
        return questions

    return answer


def test_it_offers_the_clients_found_and_then_the_built_ins(home, config, tmp_path):
    for folder in (".claude", ".codex"):
        (home / folder).mkdir()
    child = spawn("install", PATH=str(tmp_path))
    for question, reply in [("Found Claude Code", "y"), ("Found Codex", "n"), ("Enable them in", "")]:
        child.expect(question)
        child.sendline(reply)
    assert exit_code(child) == 0
    assert (home / FILES["claude-code"]).exists() and not (home / FILES["codex"]).exists()
    assert tomllib.loads(config.read_text()) == {
        "enable": ["checkpoints", "audit"],
        "plugins": {"permissions": {"scratch": SCRATCH}},
    }


@pytest.mark.parametrize(
    "text",
    [
        '# mine\nenable = [\n  "redact", # why\n]\n\n[plugins.permissions]\ndeny = ["x *"] # no\n',
        '[plugins.permissions.rules]\r\nrm = "pass"\r\n\r\n[agent]\r\nmax_turns = 3',
        'plugins.permissions.deny = ["x *"]\n',
        'plugins = { permissions = { deny = ["x *"] } }\n',
        "[plugins.large_output]\nthreshold = 5\n[agent]\nmax_turns = 3\n[plugins.context]\nfiles = []\n",
    ],
)
def test_a_yes_loses_nothing_and_is_not_asked_again(text, config, answer):
    put(config, "").write_bytes(text.encode())
    assert len(answer(True)) == 1
    expected = tomllib.loads(text)
    expected["enable"] = [*expected.get("enable", ()), "checkpoints", "audit"]
    expected.setdefault("plugins", {}).setdefault("permissions", {})["scratch"] = SCRATCH
    edited = config.read_bytes().decode()
    assert tomllib.loads(edited) == expected
    assert edited.count("#") == text.count("#") and ("\r\n" in edited) == ("\r\n" in text)
    assert not answer(True)


def test_what_the_person_has_decided_stays(config, answer):
    put(config, 'disable = ["audit"]\n[plugins.permissions]\nscratch = []\n')
    answer(True)
    assert tomllib.loads(config.read_text()) == {
        "disable": ["audit"],
        "enable": ["checkpoints"],
        "plugins": {"permissions": {"scratch": []}},
    }


def test_a_layout_that_the_editor_would_spoil_is_left_alone(config, answer, capsys):
    put(config, text := "plugins.large_output.threshold = 5\norder = []\n")
    answer(True)
    if "by hand" in capsys.readouterr().out:
        assert config.read_text() == text
    else:  # a later tomlkit may manage it
        assert tomllib.loads(config.read_text()).keys() == {"plugins", "order", "enable"}


def test_a_no_or_a_broken_config_changes_nothing(config, answer, capsys):
    assert answer(False) and not config.exists()
    put(config, "enable = [")
    assert not answer(True) and config.read_text() == "enable = ["
    assert "not valid TOML" in capsys.readouterr().out
