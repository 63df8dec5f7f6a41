"""Putting tenterhook into a client's settings, and finding it there.

A client whose hooks are a JSON file in Claude Code's shape needs nothing from here. Any other subclasses
`Installer`. docs/writing-a-client.md shows how.
"""

from tenterhook.hosts.install._installer import Entry, Finding, Installer
from tenterhook.hosts.install._walk import Listing, listings

__all__ = ["Entry", "Finding", "Installer", "Listing", "listings"]
