"""Makes random projects, edits and deleting commands, for the properties.

A world is a scratch folder that holds the project and a neighbour. No path or link leads out of it.
"""

import os
import random
import shlex
import shutil
import sqlite3
import stat
from contextlib import closing, suppress
from pathlib import Path

from tests.plugins.checkpoints.support import COMMIT, Place, contents_of

FOLDERS = ["", "", "src/", "src/deep/", "notes/", "data/", "my files/", "[id]/", "build/", "src/build/"]
FILES = ["a.txt", "b.txt", "c.tmp", "é.py", ".hidden", "two words", "-f", "*", "deep", "new\nline", ".env"]
IGNORED = ["data/", "*.tmp", "*.log", "*.db*", "notes", "!c.tmp", "b.txt", "deep/", ".env"]
LINK_TARGETS = ["src", "data", "a.txt", "missing", "../neighbour"]
SIDE_FILES = ("-wal", "-shm", "-journal")
MAX_FILE_BYTES = 50_000

ORDINARY_EDITS = {"create": 8, "rewrite": 5, "chmod": 2, "mkdir": 1, "link": 1, "ignore": 1, "cache": 0.5}
DESTRUCTIVE_EDITS = {"remove": 3, "move": 2, "change_kind": 1}
AWKWARD_EDITS = {"database": 1.5, "log": 1, "big": 0.5, "nest": 0.3}
ALL_EDITS = ORDINARY_EDITS | DESTRUCTIVE_EDITS | AWKWARD_EDITS


class World:
    def __init__(self, folder, seed, edits):
        self.random, self.story = random.Random(seed), []
        self.folder = Path(folder)
        # Deep enough that `..` after a link stays in the scratch folder.
        self.root = self.folder / "a/b/c/project"
        self.root.mkdir(parents=True)
        self.place = Place(self.root, max_file_megabytes=MAX_FILE_BYTES / 1e6)
        self.place.write({"../neighbour/a.txt": "not the project's"})
        self.edit("at first", 16, edits)
        self.has_git = self.random.random() < 0.75
        if self.has_git:
            add = f"git add -A {self.random.choice(['', '', '-f'])} --ignore-errors"
            self.story.append(f"at first: git init; {add}; git commit")
            self.place.sh(f"git init -q; {add}; {COMMIT} --allow-empty")
            self.edit("at first", 5, edits)

    def look(self):
        """Return all that a person would miss. A database counts by its rows, with those in its WAL."""
        found = {name: entry for name, entry in contents_of(self.root).items() if not _is_disposable(name)}
        for name, entry in contents_of(self.root.parent / "neighbour").items():
            found[f"../neighbour/{name}"] = entry
        for name, (mode, content) in found.items():
            if _is_database(content):
                found[name] = (mode, self._rows(name))
        return {name: entry for name, entry in found.items() if not name.endswith(SIDE_FILES)}

    def _rows(self, name):
        """Read a copy, since opening a database would change it."""
        copy = self.folder / "copy"
        for suffix in ("", *SIDE_FILES):
            Path(f"{copy}{suffix}").unlink(missing_ok=True)
        for suffix in ("", "-wal"):
            with suppress(FileNotFoundError):
                shutil.copyfile(f"{self.root / name}{suffix}", f"{copy}{suffix}")
        with closing(sqlite3.connect(copy)) as database:
            return tuple(text for (text,) in database.execute("SELECT text FROM rows"))

    def text(self):
        return self.random.randbytes(4).hex()

    def new_name(self):
        return self.random.choice(FOLDERS) + self.random.choice(FILES)

    def name(self):
        """Pick a name that most likely exists."""
        names = [name for name in sorted(contents_of(self.root)) if not _is_disposable(name)]
        names = [name for name in names if ".git" not in name.split("/") and not name.endswith(SIDE_FILES)]
        return self.random.choice(names) if names and self.random.random() < 0.9 else self.new_name()

    def edit(self, who, count, edits):
        """Make some edits. One that the tree does not allow, such as a file below a file, is passed over."""
        for kind in self.random.choices(list(edits), list(edits.values()), k=count):
            with suppress(OSError):
                self.story.append(f"{who}: {kind} {getattr(self, f'_{kind}')()!r}")

    def path(self, name):
        """Make the folders above a name, and refuse to go through a link."""
        path = self.root / name
        if path.parent.resolve() != path.parent:
            raise NotADirectoryError(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def put(self, name, content, how="wb"):
        path = self.path(name)
        if path.is_symlink() or name.endswith(".db") or (path.is_file() and _is_database(path.read_bytes())):
            raise FileExistsError(name)
        with path.open(how) as file:
            file.write(content.encode())
        return name

    def _create(self):
        return self.put(self.new_name(), self.text() + self.random.choice(["\n", "\r\n", "", "\0"]))

    def _rewrite(self):
        return self.put(self.name(), f"{self.text()}\n", self.random.choice(["wb", "ab"]))

    def _log(self):
        return self.put(self.random.choice(FOLDERS) + "server.log", f"{self.text()}\n", "ab")

    def _big(self):
        return self.put(self.new_name(), self.text() * (MAX_FILE_BYTES // 7))

    def _cache(self):
        folder = self.random.choice(["", "src/", "notes/"])
        if not (self.root / folder).is_dir():
            raise NotADirectoryError(folder)
        return self.put(f"{folder}__pycache__/a.pyc", self.text())

    def _ignore(self):
        pattern = self.random.choice(IGNORED)
        return self.put(self.random.choice(["", "", "src/"]) + ".gitignore", f"{pattern}\n", "ab"), pattern

    def _chmod(self):
        path = self.root / (name := self.name())
        if path.resolve() != path or name.endswith(".db"):  # an ignored database is left as it is
            raise FileNotFoundError(name)
        mode = self.random.choice([0o700, 0o755, 0o770] + [0o600, 0o664, 0o444] * path.is_file())
        path.chmod(mode)
        return name, oct(mode)

    def _mkdir(self):
        self.path(name := self.random.choice(FOLDERS) + "empty").mkdir()
        return name

    def _link(self):
        name, target = self.new_name(), self.random.choice(LINK_TARGETS)
        self.path(name).symlink_to(self.root / target)
        return name, target

    def _nest(self):
        folder = self.random.choice(["", "src/", "notes/"]) + "nested"
        for part in ("objects", "refs"):
            self.path(f"{folder}/.git/{part}").mkdir()
        self.put(f"{folder}/.git/HEAD", "ref: refs/heads/main\n")
        return self.put(f"{folder}/a.txt", self.text())

    def _database(self):
        """Add a row. In WAL mode it stays in the WAL, as after a server was killed."""
        path = self.path(name := self.random.choice(["", "data/"]) + "dev.db")
        mode, wal = self.random.choice(["wal", "delete"]), Path(f"{path}-wal")
        if path.is_symlink() or not (os.access(path, os.W_OK) or not path.exists()):
            raise PermissionError(name)
        try:
            with closing(sqlite3.connect(path, isolation_level=None)) as database:
                database.executescript("PRAGMA synchronous = off; CREATE TABLE IF NOT EXISTS rows (text)")
                database.execute(f"PRAGMA journal_mode = {mode}")
                database.execute("INSERT INTO rows VALUES (?)", [self.text()])
                left = {each: each.read_bytes() for each in (path, wal) if mode == "wal"}
        except sqlite3.DatabaseError as error:
            raise FileExistsError(name) from error
        for each, content in left.items():
            each.write_bytes(content)
        return name, mode

    def _movable(self):
        """Pick a name that holds no repository, which nothing would bring back."""
        path = self.root / (name := self.name())
        if path.parent.resolve() != path.parent or not os.path.lexists(path) or any(path.glob("**/.git")):
            raise FileNotFoundError(name)
        return name

    def _remove(self):
        remove(self.root / (name := self._movable()))
        return name

    def _move(self):
        old, new = self._movable(), self.new_name()
        if old.endswith(".db") or any((self.root / old).glob("**/build")) or new.startswith(f"{old}/"):
            raise PermissionError(old)  # which would part it from its WAL, or might make it ignored
        os.replace(self.root / old, self.path(new))
        return old, new

    def _change_kind(self):
        was_folder = stat.S_ISDIR((self.root / (name := self._movable())).lstat().st_mode)
        remove(self.root / name)
        return self.put(name if was_folder else f"{name}/a.txt", self.text())

    def deletion(self):
        """Return a command line that ends in a deletion, since what follows the last is not promised."""
        steps = [self._step() for _ in range(self.random.choice([1, 1, 1, 2, 3]))]
        while not steps[-1].startswith(("rm", "unlink", "git")):
            steps[-1] = self._step()
        written = f"cat > {shlex.quote(self.name())} <<'EOF'\nit's $(only) text & rm *\nEOF\n"
        return self.random.choice([*[""] * 5, written]) + self.random.choice([" && ", "; "]).join(steps)

    def _word(self):
        name = self.name()
        word, folder = shlex.quote(name), shlex.quote(os.path.dirname(name) or ".")
        odd = self.random.choice(["*/a.txt", "[ab].txt", "[id]", "'*.txt'", "*/", ".h*", "../neighbour"])
        patterns = [f"{word}/", f"{word}/*", f"{word}/../a.txt", f"{folder}/*.txt", f"{folder}/{{a,b}}.txt"]
        return self.random.choice([*[word] * 9, *patterns, odd])

    def _step(self):
        pick, word = self.random.choice, self._word
        plain = [
            *[f"rm {pick(['-r', '-rf', '-f', '', '-rf --', '-d'])} {word()}"] * 5,
            f"rm -rf {word()} {word()}",
            f"unlink {word()}",
            f"cd {pick(['src', 'data'])}",
            pick(["ls", f"mv {word()} {word()}", f"echo x > {shlex.quote(self.new_name())}"]),
            pick(["A=1 sh -c :", "export A=1", "sleep 0", f"cp {word()} {shlex.quote(self.new_name())}"]),
        ]
        git = [
            f"git reset --hard {pick(['', 'HEAD'])}",
            f"git clean {pick(['-f', '-fd', '-fdx', '-fdX', '-ffd', '-fd -e !c.tmp'])}",
            f"git clean {pick(['-f', '-fd', '-fx', '-fX'])} -- {word()}",
            f"git checkout {pick(['--', 'HEAD --', '', '-f'])} {pick(['.', word()])}",
            f"git restore {pick(['', '-SW', '--source=HEAD'])} {pick(['.', word()])}",
            f"git rm -rf {word()}",
        ]
        return pick(plain + git * self.has_git)


def remove(path):
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _is_database(content):
    return isinstance(content, bytes) and content.startswith(b"SQLite format 3\0")


def _is_disposable(name):
    return "__pycache__" in name.split("/")
