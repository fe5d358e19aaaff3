"""Tokens and calls by key, person and tool: counting, keeping and reporting them."""
