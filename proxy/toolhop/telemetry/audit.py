"""The audit trail: who called which tool, with what, and how that ended."""

import csv
import io
import math
import re
import time
from collections.abc import AsyncIterator, Callable, Iterable
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec import Struct

from toolhop.caller import Caller
from toolhop.config import AuditConfig
from toolhop.config.values import duration_seconds
from toolhop.events import CallFinished, Status
from toolhop.patterns import matches
from toolhop.store.base import Line, Store
from toolhop.telemetry.journal import WITHHELD, Journal, is_withheld, owner_of
from toolhop.telemetry.logs import request_id
from toolhop.telemetry.redaction import redact, redact_text


class AuditEntry(Struct, gc=False):
    at: float
    """When the call began."""
    key: str
    user: str
    chat: str
    door: str
    """The call's entry point."""
    source: str
    tool: str
    outcome: str
    seconds: float
    request_id: str
    arguments: Any
    person: str = ""
    """The verified person's id. Unlike `user`, a client cannot just claim it."""
    email: str = ""


class AuditFilter(Struct, frozen=True):
    key: str | None = None
    user: str | None = None
    tool: str | None = None
    """A tool's name, a source's or a glob."""
    outcome: Status | None = None
    since: float = 0
    before: float | None = None
    limit: int | None = None
    person: str | None = None
    """A verified person's id or e-mail address."""
    request_id: str | None = None

    def admits(self, entry: AuditEntry) -> bool:
        return (
            self.user in (None, entry.user)
            and self.person in (None, entry.person, entry.email)
            and self.request_id in (None, entry.request_id)
            and self.outcome in (None, entry.outcome)
            and (self.tool is None or matches((self.tool,), entry.tool, entry.source))
        )


_decode = msgspec.json.Decoder(AuditEntry).decode


class Audit(Journal):
    def __init__(self, store: Store, config: AuditConfig) -> None:
        super().__init__(store, "audit", config.days, config.max_mb)

    def record(self, event: CallFinished) -> AuditEntry:
        call, caller = event.call, event.call.caller
        entry = AuditEntry(
            time.time() - event.seconds,
            caller.key,
            caller.recorded_user and redact_text(caller.user, 200),
            caller.chat and redact_text(caller.chat, 200),
            call.entry_point,
            call.source,
            call.name if call.source else redact_text(call.name, 100),
            event.status,
            round(event.seconds, 6),
            request_id.get() or "",
            redact(call.arguments),
            redact_text(caller.verified.id, 200) if caller.verified else "",
            redact_text(caller.verified.email, 200) if caller.verified else "",
        )
        self.add(Line(entry.at, owner_of(caller), msgspec.json.encode(entry)))
        return entry

    async def find(
        self, wanted: AuditFilter, reader: Caller | None = None
    ) -> AsyncIterator[AuditEntry]:
        """Yield the matching calls, newest first."""
        left = wanted.limit or math.inf
        page = int(min(left + 1, 1000))
        async for line in self.read(wanted.key, wanted.since, wanted.before, page):
            if wanted.admits(entry := _decode(line.value)):
                if is_withheld(line, reader):
                    entry.arguments = WITHHELD
                yield entry
                if not (left := left - 1):
                    return


def read_time(text: str) -> float:
    """Read an age such as `2h`, epoch seconds, or an ISO date and time, in UTC unless it says."""
    if (age := duration_seconds(text)) is not None:
        return time.time() - age
    if re.fullmatch(r"0|\d{9,12}(\.\d+)?", text):
        return float(text)
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError("write it like 2h, 7d, 2030-01-31T09:00 or as epoch seconds") from None
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def write_time(at: float, precision: str = "milliseconds") -> str:
    return datetime.fromtimestamp(at, UTC).isoformat(timespec=precision).replace("+00:00", "Z")


def _json_line(entry: AuditEntry) -> str:
    return f"{msgspec.json.encode(entry).decode()}\n"


def _csv_row(entry: AuditEntry) -> str:
    arguments = msgspec.json.encode(entry.arguments).decode()
    cells = msgspec.structs.asdict(entry) | {"at": write_time(entry.at), "arguments": arguments}
    return csv_line(map(str, cells.values()))


def csv_line(cells: Iterable[str]) -> str:
    # A spreadsheet would run a cell that begins like a formula.
    safe = (f"'{cell}" if re.match(r"[\t\r\n]|\s*[=+@-]", cell) else cell for cell in cells)
    # All quoted: where a spreadsheet splits at semicolons, those could otherwise begin a cell.
    csv.writer(text := io.StringIO(), quoting=csv.QUOTE_ALL).writerow(safe)
    return text.getvalue()


EXPORTS: dict[str, tuple[str, str, Callable[[AuditEntry], str]]] = {
    "jsonl": ("application/jsonl", "", _json_line),
    "csv": ("text/csv", csv_line(AuditEntry.__struct_fields__), _csv_row),
}
"""Each format's media type, its first line, and how it writes a call."""
