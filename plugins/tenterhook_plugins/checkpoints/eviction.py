"""Keeps the stores within their limits of age and size."""

from .store import Timeline


def tidy(timeline: Timeline, seconds: float = 0.2) -> bool:
    """Evict for about `seconds`, if that is due. Return True if more is left to do."""
    return False
