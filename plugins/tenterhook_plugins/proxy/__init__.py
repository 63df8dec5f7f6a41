"""Puts the plugins between a client that has no hooks and a stdio MCP server."""
