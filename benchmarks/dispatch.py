"""A dispatch through ten no-op plugins, beside raw pluggy's firstresult call, and how that scales."""

import statistics
import sys
import time
import timeit

import pluggy

from tenterhook import Hooks, PostToolUse, PreToolUse, hookimpl, hookspec

TARGET = 5.0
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


def medians(calls, number, rounds):
    """Seconds per call. The calls take turns, so that a busy machine slows them alike."""
    samples = [
        [timeit.timeit(call, timer=time.process_time, number=number) for call in calls] for _ in range(rounds)
    ]
    return [statistics.median(column) / number for column in zip(*samples, strict=True)]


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
    raw, ours = medians(
        [lambda: manager.hook.pre_tool_use(event=event), lambda: hooks.dispatch(event)], 2000, 21
    )
    print(
        f"raw pluggy {raw * 1e6:.1f} µs, dispatch {ours * 1e6:.1f} µs: {ours / raw:.2f}x (target {TARGET}x)"
    )
    missed = ours / raw > TARGET
    for name, case, size in (
        ("plugins", with_plugins, 50),
        ("input", with_input, 1000),
        ("output", with_output, 1000),
    ):
        small, large = medians([case(size), case(size * 10)], 3, 7)
        print(f"ten times the {name}: {large / small:.1f}x the time (target {GROWTH_TARGET}x)")
        missed |= large / small > GROWTH_TARGET
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
