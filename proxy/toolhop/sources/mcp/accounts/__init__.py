"""Signing in to remote MCP servers: one login for all, or each person's own account."""
