"""One caller's stored responses. The entries and their keys are a stored format.

An entry holds a response and the input that it was sent, and shares nothing with any other. So
deleting it erases all that it held, and affects only the responses that continue it.
"""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

import msgspec
from msgspec import Raw, Struct

from toolhop.api import Caller
from toolhop.config import Config
from toolhop.dialects.responses.ids import response_of
from toolhop.dialects.responses.items import Item
from toolhop.errors import ApiError, BadRequest
from toolhop.json_data import MOST_VALUES, TOO_DENSE, count_values
from toolhop.store.base import Store

ANCESTORS = 16
"""How many earlier responses an entry names, so that one lookup can fetch them together."""


class Entry(Struct):
    """A field may be added with a default, but not renamed or removed."""

    response: Raw
    ancestors: list[str]
    """Nearest first."""
    input: Raw
    """Left raw, since reading a response does not need it."""

    @property
    def output(self) -> list[Item]:
        return _decode_response(self.response).output

    @property
    def items(self) -> list[Item]:
        return _decode_items(self.input) + self.output


class Thread(NamedTuple):
    earlier: list[Item]
    input: list[Item]
    """The request's own, with the items that it refers to in place."""
    ancestors: list[str]


class _Response(Struct):
    output: list[Item]


_encode = msgspec.json.encode
_decode_entry = msgspec.json.Decoder(Entry).decode
_decode_items = msgspec.json.Decoder(list[Item]).decode
_decode_response = msgspec.json.Decoder(_Response).decode


class Archive:
    def __init__(self, store: Store, config: Config, caller: Caller) -> None:
        self.enabled = config.memory.enabled
        self._store = store
        self._seconds = config.memory.days * 86400
        self._megabytes = config.limits.request_mb
        self._fetched = 0
        self._values = 0
        self._owner = caller.key
        # A named key keeps its responses when its secret is replaced.
        self._who = _encode([caller.key, "" if caller.key else caller.credential, caller.user])

    async def get(self, response_id: str) -> bytes | None:
        entry = (await self._entries([response_id])).get(response_id)
        return bytes(entry.response) if entry else None

    async def delete(self, response_id: str) -> bool:
        return await self._store.take("responses", self._key(response_id)) is not None

    async def put(self, response_id: str, response: bytes, thread: Thread) -> None:
        key = self._key(response_id)
        entry = _encode(Entry(Raw(response), thread.ancestors, Raw(_encode(thread.input))))
        await self._store.put("responses", key, entry, owner=self._owner, seconds=self._seconds)

    async def thread(self, previous_id: str | None, items: list[Item]) -> Thread:
        """Return the whole conversation that a request stands for."""
        if references := [item.id or "" for item in items if item.is_reference]:
            known = await self._referred(references)
            items = [known[item.id] if item.is_reference else item for item in items]
        if not previous_id:
            return Thread([], items, [])
        chain = await self._chain(previous_id)
        earlier = [item for turn in reversed(chain.values()) for item in turn]
        return Thread(earlier, items, list(chain)[:ANCESTORS])

    async def _chain(self, previous_id: str) -> dict[str, list[Item]]:
        """Return the input and output of each response in a chain, nearest first."""
        chain: dict[str, list[Item]] = {}
        wanted = [previous_id]
        while wanted:
            found = await self._entries(wanted)
            for link in wanted:
                if link not in found:
                    raise self._broken(previous_id, link)
                chain[link] = found[link].items
                self._check_size(chain[link])
            wanted = found[wanted[-1]].ancestors
        return chain

    async def _referred(self, references: list[str]) -> dict[str | None, Item]:
        # Some clients refer to every earlier answer, so that each entry holds the whole chat up to
        # it. The latest then has all the items, and the others need not be read.
        latest = await self._entries([response_of(references[-1])])
        known = {item.id: item for entry in latest.values() for item in entry.items}
        others = await self._entries({response_of(r) for r in references if r not in known})
        known |= {item.id: item for entry in others.values() for item in entry.output}
        for reference in references:
            if reference not in known:
                message = f'The item_reference "{reference[:80]}" is not found. {self._why()}'
                raise BadRequest(f"{message} Send the item itself.", "input")
            self._check_size([known[reference]])
        return known

    async def _entries(self, ids: Iterable[str]) -> dict[str, Entry]:
        keys = {self._key(response_id): response_id for response_id in ids}
        found = await self._store.get("responses", list(keys)) if self.enabled else {}
        return {keys[key]: _decode_entry(value) for key, value in found.items()}

    def _check_size(self, items: list[Item]) -> None:
        """Hold what a request fetches from the store to the limits on a request's body."""
        self._fetched += len(encoded := _encode(items))
        self._values += count_values(encoded)
        if self._values > MOST_VALUES:
            message = f"The stored conversation has {TOO_DENSE}."
            raise ApiError(413, message, code="request_too_large")
        if self._fetched > self._megabytes * 2**20:
            message = (
                f"The stored conversation is larger than {self._megabytes:g} MB, "
                "which is `limits.request_mb`."
            )
            raise ApiError(413, message, code="request_too_large")

    def missing(self, response_id: str) -> ApiError:
        message = f'The response "{response_id[:80]}" is not found. {self._why()}'
        return ApiError(404, message, code="response_not_found")

    def _broken(self, previous_id: str, link: str) -> ApiError:
        message = self.missing(previous_id).message
        if link != previous_id:
            message = f'{link}, which "{previous_id}" continues, is gone. {self._why()}'
        advice = "Send the whole conversation as `input`, without `previous_response_id`."
        code, param = "previous_response_not_found", "previous_response_id"
        return ApiError(400, f"{message} {advice}", code=code, param=param)

    def _why(self) -> str:
        if not self.enabled:
            return "This toolhop stores no responses, since its `memory` is off."
        return "It may have expired, been deleted or never been stored for this caller."

    def _key(self, response_id: str) -> bytes:
        return hashlib.sha256(self._who + response_id.encode(errors="replace")).digest()[:20]
