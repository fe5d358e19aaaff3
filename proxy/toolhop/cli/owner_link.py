"""The link with which the owner of a toolhop without keys sees results on the web page."""

import asyncio
import sys
from contextlib import suppress

from toolhop.auth.owner import new_link_token
from toolhop.cli.components import closing
from toolhop.config import Config
from toolhop.errors import StoreError
from toolhop.store import store_of


def owner_link_path(config: Config) -> str:
    """Return the link's path, or "" unless the output is a terminal: a log has other readers."""
    if sys.stdout and sys.stdout.isatty():
        with suppress(StoreError):  # The server reports that itself, and starts all the same.
            return f"/#/activity/owner-{asyncio.run(_new_token(config))}"
    return ""


async def _new_token(config: Config) -> str:
    async with closing(store_of(config)) as store:
        return await new_link_token(store)
