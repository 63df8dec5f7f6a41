import asyncio
import contextvars
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tenterhook import Hooks
from tests.kernel.support import bash, plugin

asker = plugin("asker", pre_tool_use=lambda event: event.ask("sure?"))


async def refuse(event):
    await asyncio.to_thread(lambda: None)
    return "no"


def test_dispatch_runs_async_hooks_inside_a_running_loop_and_nested():
    inner = Hooks([plugin("inner", pre_tool_use=refuse)])

    async def nested(event):
        return inner.dispatch(bash()).reason

    async def main():
        return Hooks([plugin("outer", pre_tool_use=nested)]).dispatch(bash())

    assert asyncio.run(main()).reason == "no"


def test_sync_dispatches_share_one_loop():
    loops = []

    async def remember(event):
        loops.append(asyncio.get_running_loop())

    hooks = Hooks([plugin("p", pre_tool_use=remember)])
    hooks.dispatch(bash())
    hooks.dispatch(bash())
    assert loops[0] is loops[1]


def test_adispatch_keeps_the_callers_loop_and_context():
    user, seen = contextvars.ContextVar("user"), []

    async def look(event):
        seen.append((asyncio.get_running_loop(), user.get()))

    async def approve(outcome):
        return True

    async def main():
        user.set("me")
        outcome = await Hooks([plugin("p", pre_tool_use=look), asker]).adispatch(bash(), ask=approve)
        assert outcome.answer is True and seen == [(asyncio.get_running_loop(), "me")]

    asyncio.run(main())


def test_many_dispatches_neither_stall_the_loop_nor_starve_its_pool():
    everyone = threading.Barrier(20, timeout=20)

    def meet(event):
        everyone.wait()

    hooks = Hooks([plugin("meet", pre_tool_use=meet), plugin("p", pre_tool_use=refuse)])

    async def main():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        return await asyncio.gather(*(hooks.adispatch(bash(str(n))) for n in range(20)))

    outcomes = asyncio.run(main())
    assert [(each.reason, each.tool_input["command"]) for each in outcomes] == [
        ("no", str(n)) for n in range(20)
    ]


def test_a_slow_async_hook_is_cancelled_and_blocks():
    cleaned = []

    async def hang(event):
        try:
            await asyncio.Event().wait()
        finally:
            cleaned.append(True)

    outcome = Hooks([plugin("slow", {"timeout": 0.05}, pre_tool_use=hang)]).dispatch(bash())
    assert outcome.blocked and "timed out after 0.05 s" in outcome.reason and cleaned


@pytest.mark.parametrize("stage", ["sync hook", "async hook", "tool"])
def test_a_cancelled_call_goes_no_further(stage):
    started, release, observed = threading.Event(), threading.Event(), threading.Event()
    log = []

    def wait_in_thread(_):
        started.set()
        release.wait(20)

    async def wait_on_loop(_):
        started.set()
        await asyncio.Event().wait()

    def observe(event):
        if stage != "tool" or getattr(event, "is_interrupt", False):
            observed.set()

    gate = {"sync hook": wait_in_thread, "async hook": wait_on_loop, "tool": lambda _: None}[stage]
    hooks = Hooks([asker, plugin("p", pre_tool_use=gate, observe=observe)])
    run = wait_on_loop if stage == "tool" else log.append

    async def main():
        task = asyncio.create_task(hooks.acall_tool(bash(), run, ask=lambda _: log.append("asked") or True))
        await asyncio.to_thread(started.wait, 20)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(main())
    release.set()
    assert observed.wait(20)
    assert log == (["asked"] if stage == "tool" else [])
