"""The store keeps data between requests. SQLite and Valkey implement its one interface."""

from pathlib import Path

from toolhop.config import Config
from toolhop.errors import SetupError
from toolhop.store.base import Store

__all__ = ["Store", "open_store", "store_of"]


def store_of(config: Config) -> Store:
    memory, files = (int(each.max_mb * 2**20) for each in (config.memory, config.files))
    return open_store(config.store, max_bytes=memory, file_bytes=files)


def open_store(location: str, *, max_bytes: int, file_bytes: int = 0) -> Store:
    """Return the store at a path or URL. It connects on first use, and again after a failure."""
    if "://" not in location:
        from toolhop.store.sqlite import SqliteStore

        return SqliteStore(Path(location), max_bytes, file_bytes)
    if not location.startswith(("redis://", "rediss://", "valkey://", "valkeys://")):
        raise SetupError(
            "`store` must be a file's path, or a redis://, rediss:// or valkey:// URL."
        )
    try:
        from toolhop.store.valkey import ValkeyStore
    except ModuleNotFoundError as error:
        raise SetupError(
            "A Valkey or Redis store needs the `valkey` extra. "
            "Install toolhop again with it, from a clone as '.[valkey]'."
        ) from error
    return ValkeyStore(location, max_bytes, file_bytes)
