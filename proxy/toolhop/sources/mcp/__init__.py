"""MCP servers as tool sources. The SDK is slow to import, so import this only when one is used.

A call goes from `source` through `clients`, `connection` and `protocol` to the SDK's client.
"""

from toolhop.config import Config
from toolhop.sources.mcp.accounts.login import Login
from toolhop.sources.mcp.accounts.source import AccountSource
from toolhop.sources.mcp.source import McpSource
from toolhop.store import Store
from toolhop.store.encrypted import EncryptedStore

__all__ = ["McpSource", "make_source"]


def make_source(name: str, config: Config, store: Store | None) -> McpSource:
    server, seconds = config.mcp_servers[name], config.limits.tool_seconds
    if store is None or not (server.login or server.shares_login):
        return McpSource(name, server, seconds)
    encrypted = EncryptedStore(store, config.store, config.encryption_key)
    if server.shares_login:
        return McpSource(name, server, seconds, Login(name, server, encrypted))
    login = Login(name, server, encrypted, config.public_url or "")
    return AccountSource(name, server, seconds, login)
