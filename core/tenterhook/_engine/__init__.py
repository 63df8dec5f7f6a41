"""Checks plugins against the hookspecs (`registry`), and runs their hooks for an event (`dispatch`)."""
