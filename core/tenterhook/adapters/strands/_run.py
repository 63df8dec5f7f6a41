"""On whose behalf a Strands agent runs, and what it remembers between runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, cast

from opentelemetry import context as otel
from strands.types.agent import LocalAgent

from tenterhook import Outcome
from tenterhook.adapters._shared import Json
from tenterhook.hosts.frameworks import Guard, Session, StoppedError

STATE_KEY = "tenterhook"


@dataclass(frozen=True)
class Policy:
    """What one plugin was made with."""

    guard: Guard
    interrupts: bool


@dataclass(eq=False)
class Team:
    """A swarm or a graph. Its agents share a session."""

    policy: Policy
    session_id: str
    context: list[str] = field(default_factory=list)
    """What `session_start` had to say, for each of them."""
    node_ids: dict[Any, str] = field(default_factory=dict)


@dataclass
class Caller:
    """A tool call in progress. An agent that starts within it is a subagent."""

    run: "Run"
    call_id: str
    can_pause: bool
    halt: StoppedError | None = None
    is_over: bool = False


# Unlike a context variable, OpenTelemetry's context reaches new threads and pools: Strands sets that up.
_CALLER = otel.create_key("tenterhook-caller")


def current_caller() -> Caller | None:
    return cast(Caller | None, otel.get_value(_CALLER))


@contextmanager
def called_by(caller: Caller | None) -> Iterator[None]:
    token = otel.attach(otel.set_value(_CALLER, caller))
    try:
        yield
    finally:
        otel.detach(token)


class OwnSession(Session):
    async def dispatch(self, event: Any, **options: Any) -> Outcome:
        """Dispatch outside any call, or an agent that a hook consults would set off that hook again."""
        with called_by(None):
            return await super().dispatch(event, **options)


@dataclass
class Run:
    """One agent's part in one invocation."""

    policy: Policy
    session: Session
    can_pause: bool
    caller: Caller | None
    team: Team | None
    sent_back: str | None = None
    """What a stop hook has just said, which Strands will present as a prompt."""


def new_run(agent: LocalAgent, own: Policy | None, teams: list[Team], state: Json) -> Run | None:
    """Return a run under the nearest plugin, in the outermost session, or None if there is no plugin."""
    caller, team = current_caller(), teams[0] if teams else None
    if caller and caller.is_over and (own or team):  # a thread that outlives its call may serve anyone
        caller = None
    policy = own or (teams[-1].policy if teams else None) or (caller.run.policy if caller else None)
    if policy is None:
        return None
    context, can_pause = {**state, "agent": agent}, policy.interrupts
    if caller is not None:
        outer = caller.run.session.fields
        metadata = outer["metadata"]
        if policy is not caller.run.policy:
            metadata = {**metadata, **policy.guard.fields(context)["metadata"]}
        agent_id = f"{agent.name}:{caller.call_id}"
        session = OwnSession(policy.guard, outer["session_id"], metadata=metadata, agent_id=agent_id)
        can_pause = can_pause and caller.can_pause
    elif team is not None:
        session = OwnSession(policy.guard, team.session_id, context=context, agent_id=team.node_ids[agent])
        can_pause = can_pause and team.policy.interrupts
    else:
        session = OwnSession(policy.guard, agent.session_id, context=context)
    return Run(policy, session, can_pause, caller, team)


class Memory:
    """Our key in `agent.state`, which Strands carries to whichever process resumes the agent.

    Tools and frontends may write there too, so nothing in it can approve a call.
    """

    def __init__(self, agent: LocalAgent) -> None:
        self._agent = agent

    def get(self, key: str) -> Any:
        return self.all().get(key)

    def set(self, key: str, value: Any) -> None:
        """Store a value. None removes the key."""
        kept = {**self.all(), key: value}
        self._agent.state.set(STATE_KEY, {key: value for key, value in kept.items() if value is not None})

    def all(self) -> Json:
        return self._agent.state.get(STATE_KEY) or {}

    def begin_turn(self, session_id: str) -> None:
        self._agent.state.set(STATE_KEY, {"session": session_id})

    @property
    def halt(self) -> StoppedError | None:
        """Why the turn must end, once its calls have their results."""
        parts = self.get("halt")
        return StoppedError(*parts) if parts else None

    @halt.setter
    def halt(self, error: StoppedError | None) -> None:
        self.set("halt", error and [str(error), str(error.plugin), str(error.reason)])
