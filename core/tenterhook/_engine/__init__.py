"""The hookspecs, and what puts an event to their hookimpls."""
