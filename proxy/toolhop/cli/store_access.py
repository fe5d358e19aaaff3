"""Runs a command's work on the store. Importing this is quick, unlike `components`."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from toolhop.config import Config
    from toolhop.store import Store

T = TypeVar("T")


def use_store(config: "Config", work: Callable[["Store"], Awaitable[T]]) -> T:
    from toolhop.cli.components import open_configured_store

    async def use() -> T:
        async with open_configured_store(config) as store:
            return await work(store)

    return asyncio.run(use())
