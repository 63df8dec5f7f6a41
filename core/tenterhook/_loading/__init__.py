"""Loads the plugins that the entry points and config files name, and builds an engine from them."""
