"""The plugins that scenarios load, by their paths."""
