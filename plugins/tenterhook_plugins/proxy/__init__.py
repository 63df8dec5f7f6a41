"""`tenterhook proxy`: relays a stdio MCP server, and puts its `tools/call` to the plugins."""
