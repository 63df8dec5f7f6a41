"""The options' earlier home."""

from tenterhook.hosts.frameworks import Options

__all__ = ["Options"]
