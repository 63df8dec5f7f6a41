"""tenterhook's own agent: a model, six tools and a loop that fires the hooks."""

from tenterhook.agent._loop import Agent, Result

__all__ = ["Agent", "Result"]
