"""Test plugins without a key, a network or the user's config."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tenterhook.testing._model import ScriptedModel
    from tenterhook.testing._tester import Conversation, HookTester
else:

    def __getattr__(name: str) -> object:
        # pytest imports this package in every run, most of which have nothing to do with us.
        if name == "ScriptedModel":
            from tenterhook.testing import _model as module
        elif name in ("Conversation", "HookTester"):
            from tenterhook.testing import _tester as module
        else:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(module, name)


__all__ = ["Conversation", "HookTester", "ScriptedModel"]
