"""Plays random sessions, and checks undo against the test's own copies of the tree.

For a longer run: `python -m tests.plugins.checkpoints.test_property 100-400 --shrink`.
"""

import argparse
import os
import random
import re
import reprlib
import shlex
import sys
import tempfile
import traceback
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from tenterhook import PostToolUseFailure, SessionEnd, SubagentStop
from tenterhook_plugins.checkpoints import service
from tests.plugins.checkpoints.in_process import InProcess
from tests.plugins.checkpoints.support import is_promised, lost
from tests.plugins.checkpoints.world import (
    ALL_EDITS,
    DESTRUCTIVE_EDITS,
    MAX_FILE_BYTES,
    ORDINARY_EDITS,
    World,
    remove,
)

FIRST_EDITS = ORDINARY_EDITS | {"database": 1, "nest": 0.4}


@dataclass
class Claim:
    """Says that `undo ID` owes these versions."""

    id: str
    versions: dict
    disturbed: set = field(default_factory=set)
    """The names that something else has changed since."""


class Game:
    """Plays steps in a world. Each step has its own seed, so that leaving one out changes few others."""

    def __init__(self, folder, seed, tally):
        self.world = World(folder, seed, self.first_edits)
        self.place, self.random, self.tally = self.world.place, self.world.random, tally
        self.say = self.world.story.append

    @classmethod
    def steps(cls, seed):
        chance = random.Random(seed)
        names = chance.choices(list(cls.weights), list(cls.weights.values()), k=cls.length)
        return [(name, chance.random()) for name in names]

    def play(self, steps):
        try:
            self.begin()
            for name, seed in steps:
                self.random.seed(seed)
                getattr(self, name)()
            self.random.seed(0)
            self.end()
        except Exception as error:
            error.add_note("\n".join(self.world.story))
            raise

    def restart(self):
        self.say("a new worker")
        self.place.restart()

    def undo(self, *arguments):
        """Undo, check that a refusal changes nothing, and return the result."""
        before = self.world.look()
        result = self.place.cli("undo", "--yes", *arguments)
        self.say(f"undo {shlex.join(arguments)} -> {result.exit_code}: {result.output!r}")
        assert result.exit_code in (0, 1)
        if result.exit_code:
            assert_same(self.world.look(), before, "a refused undo changed files")
        return result


class AnyOrder(Game):
    """Two sessions and the person act in any order, and results come early, late, twice or never."""

    first_edits = FIRST_EDITS | {"log": 1, "big": 0.4}
    length = 30
    weights = {  # noqa: RUF012
        "deletion": 4,
        "slow_deletion": 3,
        "accident": 3,
        "overwrite": 2,
        "script": 3,
        "write": 2,
        "execute": 6,
        "result": 8,
        "person": 3,
        "prompt": 2,
        "stop": 2,
        "restart": 1,
        "any_undo": 3,
        "collect": 2,
    }

    def begin(self):
        self.calls, self.waiting, self.claims = [], [], []
        self.urgent = None  # a command whose targets would be others if the tree changed first
        self.tree, self.is_keeping_claims = self.world.look(), True

    def end(self):
        while self.waiting or self.urgent:
            self.execute()
        while self.claims:
            self.collect()

    def session(self):
        return self.random.choice(["one", "one", "two"])

    def changed(self):
        """Note a change of the tree, and return the versions that it destroyed. What is back is not owed."""
        before, self.tree = self.tree, self.world.look()
        names = differences(before, self.tree)
        for claim in self.claims:
            claim.disturbed.update(names)
            claim.versions = {name: claim.versions[name] for name in lost(claim.versions, self.tree)}
        return {name: before[name] for name in names if name in before}

    def hurry(self):
        if self.urgent:
            action, self.urgent = self.urgent, None
            action()

    def announce(self, call, label):
        outcome = self.place.before(call)
        self.say(f"before {call['tool_use_id']} in {call['session_id']}: {label} -> {outcome.notices}")
        self.calls.append(call)
        return outcome

    def promise(self, command, below=""):
        """Announce a deletion. If it is promised, return a function that runs it and notes what is owed."""
        call, promised = self.place.call(command, session_id=self.session()), self.tree
        outcome = self.announce(call, repr(command))
        if not is_promised(outcome):
            self.tally["not promised"] += 1
            return None
        claim = Claim(last_id(" ".join(outcome.notices)), {})
        self.claims.append(claim)

        def action():
            if Path(self.world.root, below).parent.resolve() != Path(self.world.root, below).parent:
                return  # a link has come in the way
            self.say(f"{call['tool_use_id']} runs")
            self.place.sh(command, check=False)
            earlier = set(claim.disturbed)
            destroyed = self.changed()
            claim.disturbed = earlier
            claim.versions = {name: old for name, old in destroyed.items() if promised.get(name) == old}

        action.claim = claim
        return action

    def deletion(self):
        self.hurry()
        self.urgent = self.promise(self.world.deletion())

    def slow_deletion(self):
        name = self.world.name()
        if action := self.promise(f"rm -rf ./{shlex.quote(name)}", below=name):
            self.waiting.append(action)

    def accident(self):
        """A deletion that is undone before anything else changes files, with any events around it."""
        self.hurry()
        command = self.random.choice([self.world.deletion(), f"rm -rf ./{shlex.quote(self.world.name())}"])
        if action := self.promise(command):
            self.any_events()
            action()
            self.any_events()
            self.collect(action.claim)

    def any_events(self):
        events = [self.result, self.result, self.prompt, self.stop, self.restart, self.script, self.write]
        for event in self.random.choices(events, k=self.random.randrange(4)):
            event()

    def overwrite(self):
        """The person puts new work, perhaps too big to save, where an undo is then forced to write."""
        self.hurry()
        if owed := [(claim.id, name) for claim in self.claims for name in claim.versions]:
            claim_id, name = self.random.choice(owed)
            content = self.world.text() * self.random.choice([1, MAX_FILE_BYTES // 7])
            with suppress(OSError):
                self.say(f"the person: write {len(content)} bytes to {self.world.put(name, content)!r}")
            self.changed()
            self.undo(claim_id, *self.random.choice([["--force"], ["--force"], []]))

    def script(self):
        call = self.place.call("./script", session_id=self.session())
        if self.random.random() < 0.2:
            call["tool_input"]["run_in_background"] = True
        self.announce(call, call["tool_input"])
        self.waiting.append(lambda: self.edit(call["tool_use_id"]))

    def write(self):
        name = self.random.choice([self.world.name(), self.world.new_name()])
        call = self.place.write_call(name, session_id=self.session())

        def action():
            with suppress(OSError):
                self.say(f"{call['tool_use_id']} writes {self.world.put(name, self.world.text())!r}")
            self.changed()

        if not self.announce(call, f"Write {name!r}").blocked and self.random.random() < 0.8:
            self.waiting.append(action)

    def edit(self, who):
        self.world.edit(who, self.random.randint(1, 4), ALL_EDITS)
        self.changed()

    def execute(self):
        if self.urgent:
            self.hurry()
        elif self.waiting:
            self.waiting.pop(self.random.randrange(len(self.waiting)))()

    def person(self):
        self.hurry()
        self.edit("the person")

    def result(self):
        if self.calls:
            call = self.random.choice(self.calls[-self.random.choice([1, 1, 3, 10]) :])
            self.say(f"result of {call['tool_use_id']}")
            if self.random.random() < 0.8:
                self.place.after(call)
            else:
                self.place.fire(PostToolUseFailure, **call, error="interrupted")

    def prompt(self):
        self.say(f"prompt in {(session := self.session())}")
        self.place.prompt(session_id=session)

    def stop(self):
        session, kind = self.session(), self.random.choice([None, None, SubagentStop, SessionEnd])
        self.say(f"{kind.__name__ if kind else 'Stop'} in {session}")
        if kind:
            self.place.fire(kind, session_id=session)
        else:
            self.place.stop(session_id=session)

    def undo(self, *arguments):
        """Undo, and note what that destroyed. Sometimes check at once that it can be taken back exactly."""
        before = self.tree
        result = super().undo(*arguments)
        destroyed = self.changed()
        assert not [name for name in differences(before, self.tree) if is_off_limits(name)]
        if self.tree != before and self.random.random() < 0.5:
            self.tally["undos taken back at once"] += 1
            after = self.tree
            again = super().undo(last_id(result.output))
            assert_same(self.world.look(), before, "undoing an undo did not put all back")
            super().undo(last_id(again.output))
            assert_same(self.world.look(), after, "undoing that again did not repeat the undo")
        elif destroyed and self.is_keeping_claims:
            self.claims.append(Claim(last_id(result.output), destroyed))
        return result

    def any_undo(self):
        self.hurry()
        ids = [each["id"] for each in self.place.listed()]
        arguments = [flag for flag in ("--turn", "--force", "--all") if self.random.random() < 0.35]
        if ids and self.random.random() < 0.7:
            arguments.append(self.random.choice(ids))
        if self.random.random() < 0.2:
            arguments += ["--", self.world.name()]
        self.tally["undos refused" if self.undo(*arguments).exit_code else "undos at random"] += 1

    def collect(self, claim=None):
        """Ask for what one promise or undo owes."""
        self.hurry()
        unrun = [getattr(action, "claim", None) for action in self.waiting]
        due = [claim for claim in self.claims if not any(claim is each for each in unrun)]
        if not due:
            return
        claim = claim or self.random.choice(due)
        self.claims = [each for each in self.claims if each is not claim]
        self.is_keeping_claims = False
        if claim.versions:
            self.say(f"{claim.id} owes {sorted(claim.versions)}")
        if claim.versions and not claim.disturbed:
            self.tally["claims met by a plain undo"] += 1
            if "is in the way and cannot be saved first, as it is larger" in self.undo(claim.id).output:
                self.recover(claim)  # git has put a huge file there, which no undo may destroy
            else:
                assert not lost(claim.versions, self.tree), f"lost: {lost(claim.versions, self.tree)}"
        elif claim.versions:
            self.tally["claims met after other changes"] += 1
            self.recover(claim)
        self.is_keeping_claims = True

    def recover(self, claim):
        """Get each file back by force. One that others have changed too may be under another id."""
        files = [name for name, (_, content) in claim.versions.items() if content is not False]
        for name in self.random.sample(sorted(files), min(len(files), 3)):
            ids = [claim.id]
            if any(are_related(name, other) for other in claim.disturbed):
                ids += [each["id"] for each in self.place.listed()]
            for each in ids:
                if self.tree.get(name) == claim.versions[name]:
                    break
                self.clear_the_way(name)
                self.undo(each, "--force", "--all", "--", name)
            assert self.tree.get(name) == claim.versions[name], f"lost: {name!r}"

    def clear_the_way(self, name):
        """Remove what a forced undo would merge with, or might be unable to save."""
        for part in [*reversed(PurePath(name).parents[:-1]), PurePath(name)]:
            path = self.world.root / part
            if os.path.lexists(path) and (str(part) == name or path.is_symlink() or not path.is_dir()):
                self.say(f"the person: remove {str(part)!r}")
                remove(path)
        self.changed()


class OrdinaryTurn(Game):
    """One turn's calls run one after another, and the person works between them and afterwards."""

    first_edits = FIRST_EDITS
    length = 10
    weights = {"script": 4, "write": 2, "deletion": 3, "shared_edit": 2, "person": 3, "restart": 0.5}  # noqa: RUF012

    def begin(self):
        self.place.write({"shared.md": "".join(f"line {number}.\n" for number in range(100))})
        self.lines = iter(range(0, 100, 4))
        self.expected, self.touched, self.has_lost_shared = self.world.look(), set(), False
        self.place.prompt()

    def end(self):
        self.place.stop()
        self.person()
        before = self.world.look()
        if before != self.expected:
            self.tally["turns undone"] += 1
            result = self.undo("--turn")
            assert_same(self.world.look(), self.expected, "the turn was not put back")
            self.undo(last_id(result.output))
            assert_same(self.world.look(), before, "undoing the undo did not put all back")

    def run(self, call, action):
        before, outcome = self.world.look(), self.place.before(call)
        self.say(f"call {call['tool_input']} -> {outcome.decision} {outcome.notices}")
        if outcome.blocked:  # the person refuses, so no result comes
            return
        with suppress(OSError):
            action()
        self.place.after(call)
        self.touched.update(differences(before, self.world.look()))

    def script(self):
        def action():
            before = self.shared()
            self.world.edit("the script", 4, ORDINARY_EDITS | DESTRUCTIVE_EDITS)
            self.has_lost_shared |= self.shared() != before

        self.run(self.place.call("./script"), action)

    def write(self):
        name = self.random.choice([self.world.name(), self.world.new_name()])
        self.has_lost_shared |= name == "shared.md"
        if (self.world.root / name).parent.is_dir():
            self.run(self.place.write_call(name), lambda: self.world.put(name, self.world.text()))

    def deletion(self):
        command, before = self.world.deletion(), self.shared()
        self.run(self.place.call(command), lambda: self.place.sh(command, check=False))
        self.has_lost_shared |= self.shared() != before

    def shared(self):
        return self.world.look().get("shared.md")

    def edit_a_line(self):
        old = f"line {next(self.lines)}.".encode()
        path, new = self.world.root / "shared.md", self.world.text().encode()
        path.write_bytes(path.read_bytes().replace(old, new))
        return old, new

    def shared_edit(self):
        if not self.has_lost_shared:
            self.run(self.place.write_call("shared.md"), self.edit_a_line)

    def person(self):
        """Edit another line of the file that the agent edits, and a file that it has left alone."""
        if not self.has_lost_shared:
            self.say("the person: edit a line of shared.md")
            self.tally["edits to merge"] += "shared.md" in self.touched
            mode, content = self.expected["shared.md"]
            self.expected["shared.md"] = (mode, content.replace(*self.edit_a_line()))
        name = self.random.choice([self.world.name(), self.world.new_name()])
        if name != "shared.md" and not any(are_related(name, other) for other in self.touched):
            before = self.world.look()
            with suppress(OSError):
                self.say(f"the person: write {self.world.put(name, self.world.text())!r}")
            after = self.world.look()
            self.expected |= {each: after[each] for each in differences(before, after)}


def differences(one, other):
    return sorted(name for name in {*one, *other} if one.get(name) != other.get(name))


def assert_same(found, expected, problem):
    wrong = {name: (found.get(name), expected.get(name)) for name in differences(found, expected)}
    assert not wrong, f"{problem}. Found and expected: {reprlib.repr(wrong)}"


def are_related(name, other):
    return PurePath(name).is_relative_to(other) or PurePath(other).is_relative_to(name)


def is_off_limits(name):
    return name.startswith("../") or ".git" in name.split("/")


def last_id(text):
    return re.findall(r"tenterhook undo (\d+)", text)[-1]


def play(game, seeds, folder):
    tally = Counter()
    for seed in seeds:
        game(folder / str(seed), seed, tally).play(game.steps(seed))
    return tally


def test_in_any_order_of_events_what_was_promised_comes_back_and_no_undo_destroys_anything(tmp_path):
    tally = play(AnyOrder, range(8), tmp_path)
    assert len(tally) == 6 and min(tally.values()) >= 2, tally


def test_one_undo_puts_an_ordinary_turn_back_exactly_and_keeps_the_persons_edits(tmp_path):
    tally = play(OrdinaryTurn, range(10), tmp_path)
    assert tally["turns undone"] >= 8 and tally["edits to merge"] >= 3, tally


def failure(game, seed, steps, tally):
    """Play in a fresh home, and return the error if there is one."""
    with tempfile.TemporaryDirectory() as scratch:
        search_path, home = os.environ["PATH"], Path(scratch).resolve() / "home"
        os.environ.clear()
        os.environ.update(PATH=search_path, HOME=str(home), XDG_CONFIG_HOME=f"{home}/.config", LANG="C.UTF-8")
        try:
            game(home.with_name("world"), seed, tally).play(steps)
        except Exception as error:
            return error
    return None


def shrink(game, seed, error):
    """Leave out every step that the failure does not need, and return the error of the shortest game."""
    steps = game.steps(seed)
    for size in (8, 3, 1):
        for start in reversed(range(0, len(steps), size)):
            fewer = steps[:start] + steps[start + size :]
            if smaller := failure(game, seed, fewer, Counter()):
                steps, error = fewer, smaller
    return error


def main():
    parser = argparse.ArgumentParser(description="Play more seeds than the tests do.")
    parser.add_argument("seeds", nargs="+", help="a seed, or a range such as 100-400")
    parser.add_argument(
        "--shrink", action="store_true", help="leave out the steps that a failure does not need"
    )
    given, tally, service.Service = parser.parse_args(), Counter(), InProcess
    bounds = [[int(bound) for bound in each.split("-")] for each in given.seeds]
    for seed in (seed for each in bounds for seed in range(each[0], each[-1] + 1)):
        for game in (AnyOrder, OrdinaryTurn):
            if error := failure(game, seed, game.steps(seed), tally):
                tally["FAILED"] += 1
                print(f"\n=== {game.__name__} {seed}", flush=True)
                traceback.print_exception(shrink(game, seed, error) if given.shrink else error, limit=-2)
    print(dict(tally))
    return int("FAILED" in tally)


if __name__ == "__main__":
    sys.exit(main())
