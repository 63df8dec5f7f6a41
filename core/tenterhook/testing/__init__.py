"""Test plugins without a key, a network or the user's config."""

from tenterhook.testing._model import ScriptedModel
from tenterhook.testing._tester import Conversation, HookTester

__all__ = ["Conversation", "HookTester", "ScriptedModel"]
