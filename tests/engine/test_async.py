import asyncio
import contextlib
import contextvars
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tenterhook import Hooks, hookimpl
from tests.support.plugins import bash, plugin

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


def test_a_thousand_calls_in_async_hooks_take_no_threads():
    async def main():
        everyone, threads = asyncio.Barrier(1000), []

        class Meet:
            @hookimpl
            async def pre_tool_use(self, event):
                await everyone.wait()
                threads.append(threading.active_count())

        async def tool(tool_input):
            return "ran"

        hooks, before = Hooks([Meet, Meet]), threading.active_count()
        replies = await asyncio.gather(*(hooks.acall_tool(bash(), tool) for _ in range(1000)))
        assert {reply.text for reply in replies} == {"ran"} and max(threads) <= before

    asyncio.run(main())


def test_in_a_mixed_chain_each_hook_runs_once_in_order_and_only_async_ones_on_the_loop():
    log = []

    def member(index, is_async):
        def note(event):
            log.append((index, threading.current_thread() is threading.main_thread()))

        async def later(event):
            note(event)

        return hookimpl(specname="pre_tool_use")(later if is_async else note)

    kinds = [True, True, False, False, True, False, True]
    asyncio.run(Hooks([member(*each) for each in enumerate(kinds)]).adispatch(bash()))
    assert log == list(enumerate(kinds))


async def swallow_cancellation(event):
    with contextlib.suppress(asyncio.CancelledError):
        await asyncio.Event().wait()


@pytest.mark.parametrize("use_async", [True, False])
def test_a_hook_that_swallows_its_timeout_blocks_all_the_same(use_async):
    hooks = Hooks([hookimpl(specname="pre_tool_use", timeout=0.01)(swallow_cancellation)])
    outcome = asyncio.run(hooks.adispatch(bash())) if use_async else hooks.dispatch(bash())
    assert "timed out" in outcome.reason


def test_a_hook_cannot_swallow_the_callers_cancellation():
    hooks, ran = Hooks([hookimpl(specname="pre_tool_use")(swallow_cancellation)]), []

    async def main():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(hooks.acall_tool(bash(), ran.append), 0.01)

    asyncio.run(main())
    assert not ran


@pytest.mark.parametrize("session", ["", "on disk"])
def test_async_state_waits_without_stalling_the_loop(session):
    class Counter:
        @hookimpl
        async def pre_tool_use(self, event):
            async with event.state() as state:
                count = state.get("n", 0) + 1
                await asyncio.sleep(0)  # were the others to wait on the loop, it would never come back here
                state["n"] = count
            return str(count)

    async def main():
        hooks = Hooks([Counter])
        return await asyncio.gather(*(hooks.adispatch(bash(session_id=session)) for _ in range(10)))

    assert sorted(int(outcome.reason) for outcome in asyncio.run(main())) == list(range(1, 11))


def test_a_cancelled_wait_for_state_leaves_it_free():
    async def enter(hooks):
        async with hooks.state("s", "p") as state:
            return dict(state)

    async def main():
        hooks = Hooks()
        async with hooks.state("s", "p") as state:
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(enter(hooks), 0.02)
            state["n"] = 1
        assert [await enter(hooks), await enter(hooks)] == [{"n": 1}] * 2

    asyncio.run(main())


def test_context_variables_reach_every_hook():
    tenant, seen = contextvars.ContextVar("tenant"), []

    async def later(event):
        seen.append(tenant.get())

    def now(event):
        seen.append(tenant.get())

    hooks = Hooks([hookimpl(specname="pre_tool_use")(each) for each in (now, later)])
    tenant.set("acme")
    hooks.dispatch(bash())
    asyncio.run(hooks.adispatch(bash()))
    assert seen == ["acme"] * 4


@pytest.mark.parametrize("is_async_host", [False, True])
def test_an_approver_knows_why_it_is_asked_and_can_wait_past_its_timeout(is_async_host):
    @hookimpl(timeout=0.1)
    async def permission_request(event):
        event.extend_deadline(float("inf"))
        await asyncio.sleep(0.15)
        return f"{event.asked_by}: {event.reason}"

    seen = []
    hooks = Hooks(
        [plugin("p", pre_tool_use=lambda event: event.ask("why"), observe=seen.append), permission_request]
    )
    outcome = asyncio.run(hooks.adispatch(bash())) if is_async_host else hooks.dispatch(bash())
    assert outcome.reason == "p: why" and seen == [bash()]
