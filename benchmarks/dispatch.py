"""A dispatch through ten no-op plugins, beside raw pluggy's firstresult call, and how that scales."""

import statistics
import sys
import time
import timeit

import pluggy

from tenterhook import Hooks, PostToolUse, PreToolUse, hookimpl, hookspec

ROUNDS = 21
TARGET = 4.0
GROWTH_TARGET = 15.0  # for ten times the input; quadratic would be 100


class Spec:
    @hookspec(firstresult=True)
    def pre_tool_use(self, event): ...


class NoOp:
    @hookimpl
    def pre_tool_use(self, event):
        return None


class Shout:
    @hookimpl
    def rewrite_output(self, event):
        return event.output.upper()


def compare(peer, call, number):
    """Seconds per call, and its ratio to the peer's within a round, since a machine's speed drifts."""
    rounds = [
        [timeit.timeit(each, timer=time.process_time, number=number) for each in (peer, call)]
        for _ in range(ROUNDS)
    ]
    seconds = statistics.median(ours for _, ours in rounds) / number
    return seconds, statistics.median(ours / theirs for theirs, ours in rounds)


def with_plugins(count):
    return lambda: Hooks([NoOp() for _ in range(count)]).dispatch(PreToolUse(tool_name="Bash"))


def with_input(rows):
    hooks = Hooks([NoOp() for _ in range(10)])
    tool_input = {"edits": [{"old": "a", "new": str(row)} for row in range(rows)]}
    return lambda: hooks.dispatch(PreToolUse(tool_name="MultiEdit", tool_input=tool_input))


def with_output(rows):
    hooks, blocks = Hooks([Shout]), [{"type": "text", "text": "row\n" * 25} for _ in range(rows)]
    return lambda: hooks.dispatch(PostToolUse(tool_name="mcp__db__rows", tool_response=blocks))


def main():
    manager = pluggy.PluginManager("tenterhook")
    manager.add_hookspecs(Spec)
    for _ in range(10):
        manager.register(NoOp())
    hooks = Hooks([NoOp() for _ in range(10)])
    event = PreToolUse(tool_name="Bash", tool_input={"command": "ls -la", "description": "List files"})
    seconds, ratio = compare(
        lambda: manager.hook.pre_tool_use(event=event), lambda: hooks.dispatch(event), 2000
    )
    print(f"dispatch {seconds * 1e6:.1f} µs: {ratio:.2f}x raw pluggy (target {TARGET}x)")
    missed = ratio > TARGET
    for name, case, size in (
        ("plugins", with_plugins, 50),
        ("input", with_input, 1000),
        ("output", with_output, 1000),
    ):
        _, growth = compare(case(size), case(size * 10), 3)
        print(f"ten times the {name}: {growth:.1f}x the time (target {GROWTH_TARGET}x)")
        missed |= growth > GROWTH_TARGET
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
