"""Stores the Responses API's responses. The values and their keys are a stored format.

Each value holds one response and its request's input, and shares no data with another value. So
deleting a response erases all that it held, and affects only the responses that continue it.
"""

import hashlib
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import msgspec
from msgspec import Raw, Struct, structs

from toolhop.caller import Caller
from toolhop.config import Config
from toolhop.dialects.responses.ids import response_of
from toolhop.dialects.responses.item import Item
from toolhop.errors import ApiError, BadRequest, StoreError, TooLarge
from toolhop.history.index import TurnIndex
from toolhop.json_data import MOST_VALUES, TOO_DENSE, Json, count_values
from toolhop.offload import offload
from toolhop.server.upload import Upload
from toolhop.store.base import Store

ANCESTORS = 16
"""How many earlier responses a stored one lists, so that one lookup can fetch them together."""
RENEW_AFTER = 0.01
"""The share of its lifetime after which a response is written again when its chain is continued."""


class _StoredResponse(Struct):
    """A value in the store. A field may be added with a default, but not renamed or removed."""

    response: Raw
    ancestors: list[str]
    """The ids of the responses that this one continues, nearest first."""
    input: Raw
    """Left undecoded, since retrieving a response does not need it."""
    written_at: float = 0

    @property
    def size(self) -> int:
        return len(self.response) + len(self.input)

    @property
    def output(self) -> list[Item]:
        return _decode_response(self.response).output

    @property
    def items(self) -> list[Item]:
        return _decode_items(self.input) + self.output


class ResolvedInput(NamedTuple):
    """A request's conversation, after fetching the stored responses that it refers to."""

    earlier: list[Item]
    """The items of the chain of responses that ends with `previous_response_id`."""
    input: list[Item]
    """The request's `input`, with each `item_reference` replaced by its item."""
    ancestors: list[str]


class _Response(Struct):
    output: list[Item]


_encode = msgspec.json.encode
_decode_stored = msgspec.json.Decoder(_StoredResponse).decode
_decode_items = msgspec.json.Decoder(list[Item]).decode
_decode_response = msgspec.json.Decoder(_Response).decode


def _items_by_id(responses: Iterable[_StoredResponse]) -> dict[str | None, Item]:
    return {item.id: item for stored in responses for item in stored.items}


class StoredResponses:
    """One request's access to its caller's stored responses.

    It counts what the request has fetched, to hold that to the limits on a request's body.
    """

    def __init__(self, store: Store, config: Config, caller: Caller, upload: Upload) -> None:
        self.enabled = config.memory.enabled
        self._store = store
        self._seconds = config.memory.days * 86400
        self.fetched_bytes = 0
        self._fetched_values = 0
        self._index = TurnIndex(caller)
        self._caller = caller
        self._upload = upload
        self._limits = config.limits
        self._caller_id = _encode(caller.person)

    def write_for(self, user: str) -> None:
        """Have what is written erased with the user whom the request's body names.

        The caller can still fetch it, with a request that has no body.
        """
        if user:
            self._index = TurnIndex(self._caller.with_user(user))

    async def get(self, response_id: str) -> bytes | None:
        stored = (await self._fetch([response_id])).get(response_id)
        return bytes(stored.response) if stored else None

    async def delete(self, response_id: str) -> bool:
        return await self._store.take("responses", self._key(response_id)) is not None

    async def put(
        self, response_id: str, response: bytes, resolved: ResolvedInput, size: int
    ) -> None:
        """`size` is about that of the input."""
        stored = _StoredResponse(Raw(response), resolved.ancestors, Raw())
        await self._write(response_id, structs.asdict(stored) | {"input": resolved.input}, size)

    async def resolve(self, previous_id: str | None, items: list[Item]) -> ResolvedInput:
        """Return the whole conversation that a request stands for."""
        if references := [item.id or "" for item in items if item.is_reference]:
            known = await self._referenced_items(references)
            items = [known[item.id] if item.is_reference else item for item in items]
        if not previous_id:
            return ResolvedInput([], items, [])
        chain = await self._chain(previous_id)
        earlier = [item for exchange in reversed(chain.values()) for item in exchange]
        return ResolvedInput(earlier, items, list(chain)[:ANCESTORS])

    async def _chain(self, previous_id: str) -> dict[str, list[Item]]:
        """Return the input and output of each response in a chain, nearest first."""
        chain: dict[str, list[Item]] = {}
        wanted = [previous_id]
        while wanted:
            found = await self._fetch(wanted)
            for response_id in wanted:
                if response_id not in found:
                    raise self._broken_chain(previous_id, response_id)
                stored = found[response_id]
                chain[response_id] = await offload(self._caller, stored.size, self._counted, stored)
            await self._renew(found)
            wanted = found[wanted[-1]].ancestors
        return chain

    async def _renew(self, chain: dict[str, _StoredResponse]) -> None:
        """Restart the responses' lifetimes, so that a chat in use does not lose its beginning."""
        due = time.time() - self._seconds * RENEW_AFTER
        with suppress(StoreError):  # The request has all that it needs, and the next tries again.
            for response_id, stored in chain.items():
                if stored.written_at < due:
                    await self._write(response_id, structs.asdict(stored), stored.size)

    async def _write(self, response_id: str, fields: Json, size: int) -> None:
        value = await offload(self._caller, size, _encode, fields | {"written_at": time.time()})
        write = self._index.write(self._key(response_id), value, self._seconds)
        await self._store.write("responses", [write])

    async def _referenced_items(self, references: list[str]) -> dict[str | None, Item]:
        # Some clients refer to every earlier answer in each request. The latest response's stored
        # input then has all the items, so read it first, and the others only for what it lacks.
        latest = await self._fetch([response_of(references[-1])])
        size = sum(stored.size for stored in latest.values())
        known = await offload(self._caller, size, _items_by_id, latest.values())
        others = await self._fetch({response_of(r) for r in references if r not in known})
        known |= {item.id: item for stored in others.values() for item in stored.output}
        await offload(self._caller, size, self._check_references, references, known)
        return known

    def _check_references(self, references: list[str], known: dict[str | None, Item]) -> None:
        for reference in references:
            if reference not in known:
                message = (
                    f'The item_reference "{reference[:80]}" is not found. {self._why_missing()}'
                )
                raise BadRequest(f"{message} Send the item itself.", "input")
            self._check_size([known[reference]])

    async def _fetch(self, ids: Iterable[str]) -> dict[str, _StoredResponse]:
        keys = {self._key(response_id): response_id for response_id in ids}
        found = await self._store.get("responses", list(keys)) if self.enabled else {}
        self._upload.hold_more(sum(map(len, found.values())), self._caller.share, self._limits)
        return {keys[key]: _decode_stored(value) for key, value in found.items()}

    def _counted(self, stored: _StoredResponse) -> list[Item]:
        self._check_size(items := stored.items)
        return items

    def _check_size(self, items: list[Item]) -> None:
        """Count fetched items, and raise a 413 once they exceed the limits on a body."""
        self.fetched_bytes += len(encoded := _encode(items))
        self._fetched_values += count_values(encoded)
        if self._fetched_values > MOST_VALUES:
            raise TooLarge(f"The stored conversation has {TOO_DENSE}.")
        if self.fetched_bytes > self._limits.request_mb * 2**20:
            raise TooLarge(
                f"The stored conversation is larger than {self._limits.request_mb:g} MB, "
                "which is `limits.request_mb`."
            )

    def not_found(self, response_id: str) -> ApiError:
        message = f'The response "{response_id[:80]}" is not found. {self._why_missing()}'
        return ApiError(404, message, code="response_not_found")

    def _broken_chain(self, previous_id: str, response_id: str) -> ApiError:
        message = self.not_found(previous_id).message
        if response_id != previous_id:
            message = (
                f'{response_id}, which "{previous_id}" continues, is gone. {self._why_missing()}'
            )
        advice = "Send the whole conversation as `input`, without `previous_response_id`."
        code, param = "previous_response_not_found", "previous_response_id"
        return ApiError(400, f"{message} {advice}", code=code, param=param)

    def _why_missing(self) -> str:
        if not self.enabled:
            return "This toolhop stores no responses, since its `memory` is off."
        return "It may have expired, been deleted or never been stored for this caller."

    def _key(self, response_id: str) -> bytes:
        return hashlib.sha256(self._caller_id + response_id.encode(errors="replace")).digest()[:20]
