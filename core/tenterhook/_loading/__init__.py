"""From config files and entry points to an engine."""
