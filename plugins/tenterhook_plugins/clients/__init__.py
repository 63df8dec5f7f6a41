"""Coding clients, each found through the entry-point group `tenterhook.hosts`."""
