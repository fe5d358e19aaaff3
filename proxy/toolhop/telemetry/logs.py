"""The log: readable on a terminal, JSON otherwise, with the request's id on every line."""

import json
import logging
import os
import sys
import time
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
import structlog
from structlog.typing import EventDict, FilteringBoundLogger, Processor

from toolhop.surrogates import repair_text
from toolhop.telemetry.log_output import LogOutput
from toolhop.telemetry.masking import mask

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)
log: FilteringBoundLogger = structlog.get_logger()

_encoder = msgspec.json.Encoder(enc_hook=str)


def configure(level: str = "info", *, serving: bool = False) -> None:
    """A server drops the lines that it cannot write, where a command waits or fails."""
    stream = sys.stderr or Path(os.devnull).open("w")  # noqa: SIM115 (Started with it closed.)
    render: Processor = _as_json
    if stream.isatty():
        render = structlog.dev.ConsoleRenderer(
            repr_native_str=True, exception_formatter=structlog.dev.plain_traceback
        )
    processors: list[Processor] = [
        _add_common_fields,
        structlog.processors.format_exc_info,
        render,
        _masked,
    ]
    output: object = structlog.WriteLogger(stream)
    if serving:
        as_text = structlog.wrap_logger(structlog.ReturnLogger(), processors, structlog.BoundLogger)
        output = LogOutput(stream, lambda n: as_text.error("log_lines_dropped", lines=n))
        logging.captureWarnings(True)
    structlog.configure(
        processors=processors,
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: output,
        cache_logger_on_first_use=True,
    )
    # Take only warnings from libraries, as their info lines hold URLs, which can hold keys.
    logging.basicConfig(handlers=[_LibraryHandler()], level=logging.WARNING, force=True)


def announce(text: str) -> None:
    """Print a server's opening lines, which are not worth stopping or waiting for."""
    if sys.stdout:
        LogOutput(sys.stdout, lambda _: "").write(text)


def _add_common_fields(_: object, level: str, line: EventDict) -> EventDict:
    line["level"] = level
    line["timestamp"] = _timestamp(int(time.time()))
    line["request_id"] = request_id.get()
    return line


@lru_cache(maxsize=1)
def _timestamp(second: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(second))


def _as_json(_: object, __: str, line: EventDict) -> str:
    try:
        return _encoder.encode(line).decode()
    except UnicodeEncodeError:  # A lone surrogate, as in a file name that is not UTF-8.
        return repair_text(json.dumps(line, default=str, ensure_ascii=False, separators=(",", ":")))


def _masked(_: object, __: str, text: Any) -> str:
    return mask(text)


# Until `configure` runs. structlog's own default prints a traceback's local variables, unmasked.
structlog.configure(processors=[structlog.processors.format_exc_info, _as_json, _masked])


class _LibraryHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        log.warning(
            "library_warning",
            library=record.name,
            message=record.getMessage(),
            exc_info=record.exc_info,
        )
