"""A worker answers as a new process would, whatever has changed since it loaded."""

import itertools
import os
import random

from tenterhook._process import workers
from tenterhook._trust import set_trusted
from tests.support.clients import bash, local_plugin, sample
from tests.support.worker import CLAUDE, NAMES_ITS_PROCESS, Entry, does, worker_pids

PLUGIN = """
import os, pathlib
from tenterhook import hookimpl
import helper

HERE = pathlib.Path(__file__).parent

def optional():
    try:
        return (HERE / "optional").read_text()
    except FileNotFoundError:
        return None

SEEN = [
    {version},
    helper.VALUE,
    (HERE / "words.txt").read_text(),
    optional(),
    sorted(os.listdir(HERE / "rules")),
    os.environ.get("FLAVOUR"),
]

@hookimpl
def pre_tool_use(event):
    import lazy
    event.notify(repr([*SEEN, lazy.VALUE, os.getcwd(), os.environ.get("PWD")]))

@hookimpl
def rewrite_output(event):
    return event.output + repr(SEEN)
"""
OTHER = (
    "from tenterhook import hookimpl\n@hookimpl(tryfirst=True)\ndef pre_tool_use(event): event.notify({!r})\n"
)


class World:
    """Everything that loading depends on. Each edit changes the reply to a call, and few change a size."""

    def __init__(self, home, project, site, monkeypatch):
        self.folder, self.project, self.site = home / ".config/tenterhook", project, site
        self.monkeypatch = monkeypatch
        (self.folder / "rules").mkdir(parents=True)
        (project / "below").mkdir()
        (project / "theirs.py").write_text(OTHER.format("the project's plugin"))
        self.is_trusted = False
        for edit in (self.config, self.plugin, self.helper, self.lazy_import, self.word_list):
            edit(0)
        self.project_config(0)

    def config(self, number):
        deny = f'deny = [{{ command = "ls", message = "{number:03}" }}]'
        (self.folder / "config.toml").write_text(f'load = ["mine.py"]\n[plugins.permissions]\n{deny}')

    def project_config(self, number):
        (self.project / "tenterhook.toml").write_text(
            f'load = ["theirs.py"]\ndisable = ["absent{number:03}"]'
        )

    def nearer_config(self, number):
        _toggle(self.project / "below/tenterhook.toml")
        self.monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(self.project / "below"))

    def trust(self, number):
        self.is_trusted = not self.is_trusted
        set_trusted(self.project, self.is_trusted)

    def plugin(self, number):
        (self.folder / "mine.py").write_text(PLUGIN.format(version=100 + number))

    def helper(self, number):
        (self.site / "helper.py").write_text(f"VALUE = {'1' * (number + 1)}")  # a .pyc goes by size

    def lazy_import(self, number):
        (self.site / "lazy.py").write_text(f"VALUE = {'1' * (number + 1)}")

    def word_list(self, number):
        path = self.folder / "words.txt"
        path.write_text(f"{number:03}")
        os.utime(path, (0, 0))  # as a copy that keeps times does

    def optional_file(self, number):
        _toggle(self.folder / "optional")

    def listed_folder(self, number):
        (self.folder / f"rules/{number}").touch()

    def package(self, number):
        info = self.site / f"extra{number}-1.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Name: extra{number}\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[tenterhook]\nextra{number} = extra{number}\n")
        (self.site / f"extra{number}.py").write_text(OTHER.format(f"extra {number}"))

    def variable(self, number):
        self.monkeypatch.setenv("FLAVOUR", str(number))

    def directory(self, number):
        self.monkeypatch.chdir(self.project / ("" if os.getcwd().endswith("below") else "below"))
        self.monkeypatch.setenv("PWD", os.getcwd())


def _toggle(path):
    if path.exists():
        path.unlink()
    else:
        path.touch()


def test_a_worker_and_a_new_process_give_the_same_answers(home, project, site, monkeypatch):
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(project / "below"))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # or only a change to `site` itself would be tried
    world, chance = (
        World(home, project, site, monkeypatch),
        random.Random(int(os.environ.get("PYTEST_SEED", 0))),
    )
    edits = [getattr(world, name) for name in vars(World) if not name.startswith("_")]
    entry = Entry()
    others = [
        sample(CLAUDE, "after"),
        sample(CLAUDE, "prompt"),
        sample(CLAUDE, "stop"),
        bash(CLAUDE, "sudo id"),
    ]
    calls, served = itertools.count(), []

    def compare(payload):
        payload |= {"tool_use_id": str(next(calls))}
        kept = entry.send(payload | {"session_id": "kept"})
        new = entry.send(payload | {"session_id": "new"}, FORCES_A_NEW_WORKER=payload["tool_use_id"])
        assert (kept.returncode, kept.reply) == (new.returncode, new.reply)
        served.extend(each.pid for each in workers.running() if each.session_id == "kept")

    compare(bash(CLAUDE, "pwd"))
    for number, edit in enumerate(chance.sample(edits, len(edits)), 1):
        edit(number)
        compare(bash(CLAUDE, "ls" if edit == world.config else "pwd"))
        if edit == world.config or chance.random() < 0.4:
            compare(bash(CLAUDE, "pwd") if edit == world.config else chance.choice(others))
    assert len(served) == next(calls) > len(set(served)) > len(edits) / 2


def test_work_in_the_project_and_a_plugins_own_writing_replace_nothing(home, project):
    keeps_a_log = "LOG = open(os.environ['HOME'] + '/log', 'a', buffering=1)\n" + does(
        "print(1, file=LOG)", "observe"
    )
    local_plugin(home, keeps_a_log + NAMES_ITS_PROCESS)
    entry = Entry()
    first = entry.judge()
    (project / "new.py").touch()
    (home / "new").mkdir()
    assert entry.judge(OLDPWD="/", SHLVL="7") == first == entry.judge()


def test_a_plugin_that_could_not_load_is_tried_again(home):
    local_plugin(home, "subprocess.run(['test', '-e', 'server is up'], check=True)\n" + does("pass"))
    entry = Entry()
    assert "cannot load" in entry.judge()
    open("server is up", "w").close()
    assert entry.judge() is None and worker_pids()


def test_a_file_beside_a_plugin_is_watched_though_only_a_hook_imports_it(home):
    local_plugin(home, does("import rules; return rules.REASON"))
    entry = Entry()
    for reason in ("old", "new"):
        (home / ".config/tenterhook/rules.py").write_text(f"REASON = {reason!r}")
        assert entry.judge() == reason
