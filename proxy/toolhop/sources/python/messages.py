"""What the server and a worker say to each other, and the socket that carries it.

Either side gives its requests ids, and gets one `Reply` to each. Messages are pickled, which is
safe since both processes have the same rights. They hold no instance of a tool file's classes, and
no `Path`, whose pickle differs between versions of Python.
"""

import asyncio
import pickle
import struct
from collections.abc import Callable
from typing import Any, cast

from msgspec import Struct

from toolhop.json_data import Json
from toolhop.sources.python.functions import Description

MAX_MESSAGE_BYTES = 128 << 20
READ_BYTES = 256 << 10
_LENGTH = struct.Struct("!I")
_PICKLE_PROTOCOL = 5  # A worker may run on a later Python, which has a later default.

ToolKey = tuple[str, str]
"""A tool's source and name."""


class Load(Struct):
    """Import these files, which are in one folder. The reply's value is a `Loaded`."""

    id: int
    files: list[str]
    settings: dict[str, Json]
    code_by_path: dict[str, bytes]
    as_hooks: bool


class LoadedFile(Struct):
    tools: list[Description]
    notes: list[str]
    bad_settings: str | None = None
    literals: set[str] = set()
    """Of a hook file: the strings in its code that may be tools' names."""


class Loaded(Struct):
    files: dict[str, LoadedFile]
    code_by_path: dict[str, bytes]


class Check(Struct):
    """Validate arguments. Without a tool, only show that the worker responds."""

    id: int
    tool: ToolKey | None
    arguments: Json


class Run(Struct):
    id: int
    tool: ToolKey
    arguments: Json
    start_by: float
    """On the monotonic clock, which processes share. The call must not start after it."""
    context: tuple[Any, ...] | None
    """The first arguments of a `WorkerContext`, if the function takes one."""


class Started(Struct):
    """From the worker: the function is about to run."""

    id: int


class Report(Struct):
    """From the worker: the tool of a `Run` reports progress."""

    id: int
    text: str


class InnerCall(Struct):
    """From the worker: the tool of a `Run` calls another."""

    id: int
    run_id: int
    name: str
    arguments: Json
    for_value: bool


class Cancel(Struct):
    id: int


class Reply(Struct):
    id: int
    value: Any = None
    error: Exception | None = None
    keeps_context: bool = False
    """The tool has left something behind that can still make calls, until a `Release`."""

    def unwrap(self) -> Any:
        if self.error:
            raise self.error
        return self.value


class Release(Struct):
    id: int


class Unanswered(Exception):
    """A worker has not acted on a request and never will, so it can be made again."""


class MessageTooLarge(Exception):
    pass


class Channel(asyncio.BufferedProtocol):
    """One end of the socket. Each message is preceded by its length."""

    def __init__(self, receive: Callable[[Any], None]) -> None:
        self.closed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.flushed = asyncio.Event()
        """Set while all that was sent has left this process."""
        self._receive = receive
        self._buffer = bytearray()
        self._chunk = memoryview(bytearray(READ_BYTES))  # asyncio would allocate one for each read.

    def send(self, message: Struct) -> None:
        data = pickle.dumps(message, _PICKLE_PROTOCOL)
        if len(data) > MAX_MESSAGE_BYTES:
            raise MessageTooLarge(f"it is over {MAX_MESSAGE_BYTES >> 20} MB")
        if not self._transport.is_closing():
            self._transport.write(_LENGTH.pack(len(data)) + data)

    def close(self) -> None:
        self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._transport.set_write_buffer_limits(0)
        self.flushed.set()

    def connection_lost(self, exc: Exception | None) -> None:
        if not self.closed.done():
            self.closed.set_result(None)

    def pause_writing(self) -> None:
        self.flushed.clear()

    def resume_writing(self) -> None:
        self.flushed.set()

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._chunk

    def buffer_updated(self, nbytes: int) -> None:
        self._buffer += self._chunk[:nbytes]
        while len(self._buffer) >= _LENGTH.size:
            end = _LENGTH.size + _LENGTH.unpack_from(self._buffer)[0]
            if len(self._buffer) < end:
                return
            message = pickle.loads(self._buffer[_LENGTH.size : end])
            del self._buffer[:end]
            self._receive(message)
