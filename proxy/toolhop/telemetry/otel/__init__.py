"""OpenTelemetry spans. The SDK is imported only if the `OTEL_*` variables ask for export."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, nullcontext
from contextvars import ContextVar
from typing import TYPE_CHECKING

from toolhop.config import Config
from toolhop.errors import SetupError
from toolhop.json_data import Json
from toolhop.replies import Reply
from toolhop.telemetry.masking import conceal_secrets_of

if TYPE_CHECKING:
    from yarl import URL

    from toolhop.telemetry.otel.export import Export
    from toolhop.telemetry.otel.spans import RequestSpans

current: ContextVar["RequestSpans | None"] = ContextVar("spans", default=None)
_NO_SPAN = nullcontext()


def exporting(config: Config) -> AbstractContextManager["Export | None"]:
    """Export spans until the block ends, if the environment asks for that."""
    exporter = variable("TRACES_EXPORTER").lower() or (otlp_variable("ENDPOINT") and "otlp")
    if exporter in ("", "none") or variable("SDK_DISABLED").lower() == "true":
        return nullcontext()
    conceal_secrets_of(config)  # The SDK's warning about a malformed header quotes it.
    try:
        from toolhop.telemetry.otel.export import Export

        return closing(Export(exporter))
    except ModuleNotFoundError as error:
        raise SetupError(
            "The OTEL_* variables ask for spans, which need the `otel` extra. Install toolhop "
            "again with it, from a clone as '.[otel]', or set OTEL_SDK_DISABLED=true."
        ) from error


def round_span(
    request: Json, server: "URL", kind: str, reply: Callable[[], Reply | None]
) -> AbstractContextManager[None]:
    """Time one request to a model server. `reply` is asked for its outcome at the end."""
    spans = current.get()
    return spans.round(request, server, kind, reply) if spans else _NO_SPAN


def trace_headers() -> dict[str, str]:
    """Return the headers with which another service continues the current span's trace."""
    spans = current.get()
    return spans.headers() if spans else {}


def variable(name: str) -> str:
    return os.environ.get(f"OTEL_{name}", "").strip()


def otlp_variable(name: str) -> str:
    return variable(f"EXPORTER_OTLP_TRACES_{name}") or variable(f"EXPORTER_OTLP_{name}")
