"""Times an adapter beside its framework's own hooks.

Each side has ten gates that do nothing. A run is timed with and without hooks, and with and without tool
calls, which tells what hooks add to each call from what they add to a prompt.
"""

import gc
import statistics
import time

from tenterhook import hookimpl

GATES, CALLS = 10, 20
SECONDS = 30  # of rounds, for each row
TARGET = 1.05  # "no more than", with room for the noise between two runs of equal cost
ASYNC_TARGET = 1.0
ran, wanted = [], []


class NoOp:
    @hookimpl
    def pre_tool_use(self, event):
        return None


class AsyncNoOp:
    @hookimpl
    async def pre_tool_use(self, event):
        return None


def probe(cmd: str) -> str:
    """Do nothing."""
    ran.append(cmd)
    return "ok"


async def aprobe(cmd: str) -> str:
    """Do nothing."""
    return probe(cmd)


def added(runs):
    """Seconds that each set of hooks adds to a call, and that ours add to a prompt."""

    def timed(run, calls):
        ran.clear()
        wanted[:] = [calls]
        gc.collect()
        started = time.perf_counter()
        run()
        seconds = time.perf_counter() - started
        assert len(ran) == calls
        return seconds

    # The runs take turns, so that a busy machine slows them alike.
    rounds, end = [], time.monotonic() + SECONDS
    while time.monotonic() < end:
        rounds.append([timed(run, calls) for calls in (CALLS, 0) for run in runs])
    own, ours, own_prompt, ours_prompt = (
        statistics.median(times[index] - times[bare] for times in rounds)
        for index, bare in ((1, 0), (2, 0), (4, 3), (5, 3))
    )
    return (own - own_prompt) / CALLS, (ours - ours_prompt) / CALLS, ours_prompt


def report(name, target, runs):
    """Print a row, and return whether it misses its target."""
    own, ours, prompt = added(runs)
    ratio = f"{ours / own:.2f}x" if own > 0 else "its own cost too little to measure"
    ratio += f" (target {target}x)" if target else ""
    print(f"{name}: {ours * 1e6:.0f} µs a call, {ratio}; {prompt * 1e6:.0f} µs a prompt")
    return target is not None and ours > own * target
