"""Whatever the gate passes on the promise of an undo comes back byte for byte.

The commands really run. Each world is a scratch folder that holds the workspace and a neighbour, and no path
or link leads out of it. For a longer run: `python -m tests.plugins.checkpoints.test_property FIRST_SEED COUNT`.
"""

import os
import random
import shlex
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.plugins.checkpoints.support import COMMIT, Place, contents_of, is_promised, lost

FOLDERS = ["", "", "src/", "src/deep/", "notes/", "data/", "my files/", "[id]/"]
FILES = ["a.txt", "b.txt", "c.log", "é.py", ".hidden", "two words", "-f", "*", "deep", "new\nline", "i"]
IGNORED = ["data/", "*.log", "notes", "!c.log", "b.txt", "deep/"]
NEVER_SAVED = (".gitignore", ".env", "/dev/zero", "git init")
ROUNDS = 4


class World:
    def __init__(self, folder, seed, all_is_saved=False):
        self.all_is_saved = all_is_saved
        self.random = random.Random(seed)
        # Deep enough that `..` after a `cd ..` or a link stays in the scratch folder.
        self.folder = Path(folder)
        root = self.folder / "a/b/c/d/project"
        root.mkdir(parents=True)
        self.place = Place(root, max_file_megabytes=0.002)
        self.place.write({"../neighbour/a.txt": "not the workspace's"})
        self.edit(14)
        if self.random.random() < 0.8:
            force = self.random.choice(["", "", "-f"])
            self.place.sh(
                f"git init -q; git add -A {force} --ignore-errors; {COMMIT} --allow-empty", check=False
            )

    def name(self):
        existing = [name for name in sorted(self.place.contents()) if ".git/" not in name]
        if existing and self.random.random() < 0.85:
            return self.random.choice(existing)
        return self.random.choice(FOLDERS) + self.random.choice(FILES)

    def edit(self, count):
        """What the person does between calls."""
        pick = self.random.choice
        steps = []
        for _ in range(count):
            folder = pick(FOLDERS)
            new, old = shlex.quote(f"./{folder}{pick(FILES)}"), shlex.quote(f"./{self.name()}")
            text = self.random.randbytes(4).hex()
            step = self.random.choices(
                *zip(
                    (f"printf '{text}\\r\\n\\0' > {new}", 40),
                    (f"echo {text} >> {old}", 10),
                    (f"chmod {pick(['700', '755', '750', '770'])} {old}", 6),
                    (f"[ -d {old} ] || chmod {pick(['600', '664', '444'])} {old}", 6),
                    (f"mkdir -p {new}/empty", 5),
                    (f"rm -rf {old}; mkdir {old}; echo {text} > {old}/c.log", 2),
                    (f"rm -rf {old}; echo {text} > {old}", 2),
                    (f'ln -sn "$PWD"/{pick(["src", "data", "a.txt", "missing", "../neighbour"])} {new}', 6),
                    (f"ln {old} {new}", 1),
                    (f"echo {shlex.quote(pick(IGNORED))} >> {pick(['', '', 'src/'])}.gitignore", 8),
                    (f"git add -f {old}", 4),
                    (f"git rm -rq --cached {old}", 1),
                    (f"git update-index {pick(['--assume-unchanged', '--skip-worktree'])} {old}", 1),
                    (f"echo {text} > {shlex.quote(folder + '.env')}", 1),
                    (f"head -c 3000 /dev/zero > {new}", 1),
                    (f"git init -q {shlex.quote(folder + 'nested')}", 0.5),
                    strict=True,
                )
            )[0]
            if not (self.all_is_saved and any(word in step for word in NEVER_SAVED)):
                steps += [f"mkdir -p {shlex.quote('./' + folder)}", step]
        self.place.sh("\n".join(steps), check=False)

    def path(self):
        name = self.name()
        folder = shlex.quote(os.path.dirname(name) or ".")
        return self.random.choice(
            [
                *[shlex.quote(name)] * 6,
                shlex.quote(name) + "/",
                shlex.quote(name) + "/*",
                shlex.quote(name) + "/../a.txt",
                f"{folder}/*.txt",
                f"{folder}/?",
                f"{folder}/{{a,b}}.txt",
                self.random.choice(["*/a.txt", "[ab].txt", "[id]", "'*.txt'", "*/", ".h*", "../neighbour"]),
            ]
        )

    def step(self):
        pick, path = self.random.choice, self.path
        return pick(
            [
                *[f"rm {pick(['-r', '-rf', '-f', '', '-rf --', '-d'])} {path()}"] * 5,
                f"rm -rf {path()} {path()}",
                f"unlink {path()}",
                f"git reset --hard {pick(['', 'HEAD'])}",
                f"git clean {pick(['-f', '-fd', '-fdx', '-fdX', '-ffd', '-fd -e !c.log'])}",
                f"git clean {pick(['-f', '-fd', '-fx', '-fX'])} -- {path()}",
                f"git checkout {pick(['--', 'HEAD --', '', '-f'])} {pick(['.', path()])}",
                f"git restore {pick(['', '-SW', '--source=HEAD'])} {pick(['.', path()])}",
                f"git rm -rf {path()}",
                f"cd {pick(['src', 'data', shlex.quote(self.name())])}",
                pick(["ls", f"mv {path()} {path()}", f"echo x > {shlex.quote(self.name())}"]),
            ]
        )

    def command(self):
        """What follows the last deletion is not promised, so a command ends with one."""
        steps = [self.step() for _ in range(self.random.choice([1, 1, 2, 3]))]
        while not steps[-1].startswith(("rm", "unlink", "git")):
            steps[-1] = self.step()
        return self.random.choice([" && ", "; "]).join(steps)

    def everything(self):
        """The project's own .git changes as git works."""
        found = contents_of(self.folder)
        return {name: entry for name, entry in found.items() if "/project/.git/" not in name}


def play(folder, seed, tally):
    world = World(folder, seed)
    for _ in range(ROUNDS):
        world.edit(4)
        command, before = world.command(), world.everything()
        call = world.place.call(command)
        if not is_promised(world.place.before(call)):
            tally["not promised"] += 1
            world.place.stop()
            continue
        world.place.sh(command, check=False)
        world.place.after(call)
        if lost(before, world.everything()):
            tally["undone after git" if "git" in command else "undone after rm"] += 1
            world.place.undo()
            assert lost(before, world.everything()) == [], (seed, command)
        else:
            tally["promised, and nothing was lost"] += 1
        world.place.stop()


def play_a_script(folder, seed, tally):
    world = World(folder, seed, all_is_saved=True)
    for _ in range(ROUNDS):
        world.edit(4)
        call, before = world.place.call("./script"), world.place.contents()
        assert not world.place.before(call).notes
        world.edit(4)
        world.place.sh(f"rm -rf ./{shlex.quote(world.name())}", check=False)
        world.place.after(call)
        if lost(before, world.place.contents()):
            tally["undone after a script"] += 1
            world.place.undo()
            assert lost(before, world.place.contents()) == [], seed


def test_whatever_a_script_does_to_saved_files_comes_back(tmp_path):
    tally = Counter()
    for seed in range(3):
        play_a_script(tmp_path / str(seed), seed, tally)
    assert tally["undone after a script"] >= 10


def test_whatever_passed_on_the_promise_comes_back(tmp_path):
    tally = Counter()
    for seed in range(13):
        play(tmp_path / str(seed), seed, tally)
    assert min(tally[kind] for kind in ("undone after git", "undone after rm", "not promised")) >= 6, tally


def main(first, count):
    tally, search_path = Counter(), os.environ["PATH"]
    for seed in range(first, first + count):
        with tempfile.TemporaryDirectory() as scratch:
            os.environ.clear()
            os.environ.update(PATH=search_path, HOME=f"{scratch}/home", XDG_CONFIG_HOME=f"{scratch}/config")
            os.environ.update(LANG="C.UTF-8", GIT_TEMPLATE_DIR="")
            try:
                play(f"{scratch}/promises", seed, tally)
                play_a_script(f"{scratch}/scripts", seed, tally)
            except AssertionError as error:
                tally["FAILED"] += 1
                print(seed, error, flush=True)
    print(dict(tally))
    return int("FAILED" in tally)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
