"""The hook command that coding clients run, and its installation."""
