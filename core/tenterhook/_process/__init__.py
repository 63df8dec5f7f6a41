"""Answers coding clients as the hook command, and installs and checks it."""
