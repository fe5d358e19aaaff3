"""The clients: each holds one conversation after another, and notes how every request ended."""

import asyncio
import random
import secrets
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Literal

import aiohttp
import msgspec
from msgspec.json import decode

from benchmarks.client import DIALECTS, Dialect, answer
from benchmarks.rig.script import Script
from benchmarks.soak import conversation
from toolhop.json_data import Json

TOKENS_PER_SECOND = 1
HANG_UP_SHARE = 0.1
ACTION_SHARE = 0.2
"""How often a client regenerates its first answer, and how often it edits its second question."""
CLOSING_SHARE = 0.3
WINDOW = 5
"""How many messages are sent by the clients that truncate."""
TRIES = 2

Ending = Literal["answer", "error", "hung up", "unclear"]


@dataclass(frozen=True, eq=False)
class Turn:
    """One message from the user, however often it is resent, and what its answer must hold."""

    tools: tuple[str, ...]
    """Those that it calls."""
    recalled: tuple[str, ...] = ()
    """Those of the earlier turns that are still in its history."""
    kind: Literal["plain", "opening", "asks", "yes", "no"] = "plain"
    after_stop: bool = False
    """The first turn was stopped, so its call may not have run."""
    first_is_dropped: bool = False
    """That turn has left the client's history. toolhop may still show its side effect."""


@dataclass
class Exchange:
    """One request, and how it ended."""

    case: str
    """The conversation's unique id."""
    turn: Turn
    filler: str
    """The words that a whole answer ends with."""
    start: float
    end: float = 0
    ending: Ending = "hung up"
    text: str = ""
    """The answer, the error's message, or what was unclear."""
    foreign_cases: set[str] = field(default_factory=set)
    """The ids of other conversations that occur anywhere in the reply's bytes."""


@dataclass
class Chat:
    """One conversation, as its client holds it."""

    case: str
    dialect: Dialect
    key: str
    script: Script
    hang_ups: bool
    evidence: str
    """What marks a resent request, besides the chat's id."""
    window: int
    """How many messages it sends at most. 0 is all."""
    history: list[tuple[str, str, Turn]] = field(default_factory=list)
    """Each question, with the answer that the client has kept."""
    exchanges: list[Exchange] = field(default_factory=list)

    def task(self, text: str) -> str:
        return f"{text.format(self.case)} {self.script.question()}"

    def visible(self) -> list[tuple[str, str, Turn]]:
        return self.history[-(self.window // 2) :] if self.window else self.history

    def recalled(self) -> tuple[str, ...]:
        return tuple(tool for *_, turn in self.visible() for tool in turn.tools)

    def body(self, text: str) -> Json:
        messages = [
            {"role": role, "content": content}
            for question, kept, _ in self.visible()
            for role, content in (("user", question), ("assistant", kept))
        ]
        messages.append({"role": "user", "content": text})
        dialect = self.dialect
        return {"model": "mock", "stream": True, dialect.messages_field: messages, **dialect.extra}


class ClientPool:
    """Runs many clients at once, and counts their actions and the most streams open together."""

    def __init__(self, session: aiohttp.ClientSession, url: str, keys: Sequence[str], seed: int):
        self.actions: Counter[str] = Counter()
        self.most_open = 0
        self._open = 0
        self._session = session
        self._url = url
        self._keys = keys
        self._rng = random.Random(seed)

    async def talk(
        self, clients: int, tokens: int, seconds: float = 0, *, hang_ups: bool = False
    ) -> list[list[Exchange]]:
        """Return the conversations. Each client holds one, and more while `seconds` last."""
        conversations: list[list[Exchange]] = []
        script, end = Script(tokens=tokens, rate=TOKENS_PER_SECOND), time.monotonic() + seconds
        self.most_open = 0

        async def client(index: int) -> None:
            await asyncio.sleep(tokens / TOKENS_PER_SECOND * index / clients)
            while True:
                conversations.append(await self._converse(script, hang_ups))
                if time.monotonic() > end:
                    return

        async with asyncio.TaskGroup() as group:
            for index in range(clients):
                group.create_task(client(index))
        return conversations

    async def _converse(self, script: Script, hang_ups: bool) -> list[Exchange]:
        rng = self._rng
        chat = Chat(
            f"case-{secrets.token_hex(6)}",
            rng.choice([*DIALECTS.values()]),
            rng.choice(self._keys),
            script,
            hang_ups,
            evidence=rng.choice(["a retry count", "an idempotency key", "the chat id alone"]),
            window=rng.choice([0, WINDOW]),
        )
        if await self._open_case(chat) and await self._stamp_case(chat):
            await self._close_case(chat)
        return chat.exchanges

    async def _open_case(self, chat: Chat) -> bool:
        text, tools = chat.task(conversation.OPENING), (conversation.FIRST_TOOL,)
        if not await self._take_turn(chat, text, Turn(tools, kind="opening")):
            return False
        if chat.exchanges[-1].ending != "answer" or not self._does("regenerate", ACTION_SHARE):
            return True
        chat.history.pop()
        return await self._take_turn(chat, text, Turn(tools, kind="opening"))

    async def _stamp_case(self, chat: Chat) -> bool:
        stopped = chat.exchanges[-1].ending == "hung up"
        turn = Turn(conversation.STAMPS, chat.recalled(), after_stop=stopped)
        if not await self._take_turn(chat, chat.task(conversation.FOLLOW_UP), turn):
            return False
        if not self._does("edit", ACTION_SHARE):
            return True
        chat.history.pop()
        return await self._take_turn(chat, chat.task(conversation.EDITED_FOLLOW_UP), replace(turn))

    async def _close_case(self, chat: Chat) -> None:
        if self._rng.random() >= CLOSING_SHARE:
            return
        if not await self._take_turn(chat, chat.task(conversation.CLOSING), Turn((), kind="asks")):
            return
        reply: Literal["yes", "no"] = "yes" if self._rng.random() < 0.75 else "no"
        self.actions["confirm" if reply == "yes" else "decline"] += 1
        self.actions["truncate"] += bool(chat.window)
        stopped = chat.history[1][2].after_stop
        dropped = (conversation.FIRST_TOOL,) if stopped and chat.window else ()
        turn = Turn(
            (conversation.LAST_TOOL,), dropped + chat.recalled(), reply, stopped, bool(dropped)
        )
        await self._take_turn(chat, reply, turn)

    def _does(self, action: str, share: float) -> bool:
        self.actions[action] += (does := self._rng.random() < share)
        return does

    async def _take_turn(self, chat: Chat, text: str, turn: Turn) -> bool:
        """Send a message, and once more if it breaks off. Return whether the chat can go on."""
        rng, script, body = self._rng, chat.script, chat.body(text)
        headers = {"Authorization": f"Bearer {chat.key}", "X-Toolhop-Chat": chat.case}
        if chat.evidence == "an idempotency key":
            headers["Idempotency-Key"] = secrets.token_hex(16)
        for attempt in range(TRIES):
            if chat.evidence == "a retry count":
                headers["X-Stainless-Retry-Count"] = str(attempt)  # As the SDKs do.
            self.actions[f"retry with {chat.evidence}"] += attempt
            exchange = Exchange(chat.case, turn, "".join(script.words()), time.monotonic())
            chat.exchanges.append(exchange)
            # Hang up early more often than late, since that is where the tool rounds are.
            patience = rng.random() ** 3 * script.tokens / script.rate
            hangs_up = chat.hang_ups and turn.kind != "asks" and rng.random() < HANG_UP_SHARE
            await self._ask(exchange, chat.dialect, body, headers, patience if hangs_up else None)
            if exchange.ending == "answer":
                chat.history.append((text, exchange.text, turn))
                await asyncio.sleep(rng.uniform(0, 0.5))  # Lets others write to memory in between.
                return (conversation.CONFIRMATION in exchange.text) == (turn.kind == "asks")
            self.actions["stop"] += (stopped := exchange.ending == "hung up")
            await asyncio.sleep(rng.uniform(1, 4))
            if stopped and len(chat.exchanges) == 1 and self._does("go on after a stop", 0.5):
                chat.history.append((text, "", turn))
                return True
        return False

    async def _ask(
        self,
        exchange: Exchange,
        dialect: Dialect,
        body: Json,
        headers: Json,
        patience: float | None,
    ) -> None:
        """Send a request, and record its ending. Hang up after `patience` seconds, if given."""
        received = bytearray()
        try:
            async with asyncio.timeout(patience):
                status = await self._stream(dialect.path, body, headers, received)
            exchange.ending, exchange.text = ending_of(status, bytes(received), dialect)
        except (aiohttp.ClientError, TimeoutError) as error:
            if not (patience and isinstance(error, TimeoutError)):
                exchange.ending, exchange.text = "unclear", repr(error)
        exchange.end = time.monotonic()
        named = conversation.CASE.findall(received.decode(errors="replace"))
        exchange.foreign_cases = set(named) - {exchange.case}

    async def _stream(self, path: str, body: Json, headers: Json, received: bytearray) -> int:
        self._open += 1
        self.most_open = max(self.most_open, self._open)
        try:
            async with self._session.post(self._url + path, json=body, headers=headers) as response:
                async for piece in response.content.iter_any():
                    received += piece
                return response.status
        finally:
            self._open -= 1


def ending_of(status: int, body: bytes, dialect: Dialect) -> tuple[Ending, str]:
    """A clear error has the dialect's shape and a message, and nothing follows it."""
    if status == 200 and (text := answer(body, dialect, stream=True)) is not None:
        return "answer", text
    with suppress(LookupError, TypeError, AttributeError, msgspec.DecodeError):
        events = [line[6:] for line in body.splitlines() if line.startswith(b"data: {")]
        last = decode(events[-1] if status == 200 else body)
        if message := last.get("response", last)["error"]["message"]:
            return "error", message
    return "unclear", f"HTTP {status}, ending in {body[-200:]!r}"
