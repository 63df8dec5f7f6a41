"""Test plugins without a key or a network."""

from tenterhook.testing._model import ScriptedModel

__all__ = ["ScriptedModel"]
