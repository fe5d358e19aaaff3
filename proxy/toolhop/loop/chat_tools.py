"""The tools that a chat has come to need, beyond those that every prompt holds.

They are worked out anew from the messages and rounds, in order. So every replica comes to the same
list, and a later turn's list begins with an earlier one's, which keeps the model server's cache.
"""

import asyncio
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

import msgspec

from toolhop.catalog.finder import Need, Needs, ToolFinder
from toolhop.catalog.helpers import SEARCH_TOOL
from toolhop.catalog.tool import Tool
from toolhop.catalog.toolset import Toolset
from toolhop.history import digests
from toolhop.history.history import Exchange, History
from toolhop.history.messages import Message
from toolhop.history.paging import READ_TOOL, can_be_read_on
from toolhop.history.records import CallRecord, CallState, Round, calls_in

READ_MESSAGES = 64
"""Of a longer chat, between this many and twice as many of the latest messages are matched."""
MOST_TOOLS = 20
SHORT_ANSWER_CHARACTERS = 200
SYSTEM_CHARACTERS = 20_000
READING_SECONDS = 0.002
CUT_RESULT = "reads on in a cut result"


def added_tools(
    toolset: Toolset,
    history: History,
    rounds: Sequence[Round],
    translated: Mapping[str, Needs],
    share: float = 1,
) -> list[tuple[Tool, str]]:
    """Return each tool with the reason why it was last wanted.

    `translated` has the needs of messages in other languages, by their digests.
    `share` is how much of their usual room the tools may take.
    """
    if toolset.finder is None:
        has_cut = any(can_be_read_on(c.result) for c in calls_in([*history.rounds(), *rounds]))
        return [(tool, CUT_RESULT) for tool in toolset.helpers if has_cut]

    chat = _ChatTools(toolset, toolset.finder, share)
    recalled: dict[int, list[Round]] = defaultdict(list)
    for turn in history.recalled:
        recalled[turn.exchange.start] += turn.record.rounds
    recalled[history.current.start] += rounds
    chat.begin_with(toolset.finder.named_in(history.system_text[:SYSTEM_CHARACTERS]))
    previous = None
    for exchange in latest_exchanges(history):
        if question := question_of(exchange):
            needs = toolset.finder.read(*question).needs
            if question[0] in translated:
                needs = *translated[question[0]], *_clear(needs)
            which = "the" if exchange is history.current else "an earlier"
            chat.meet(needs, f"matches {which} question")
        if previous and chat.is_empty:
            # As in "Yes, please", or a follow-up to a question that the client no longer sends.
            chat.meet(_needs_of_answer(toolset.finder, previous), "matches an earlier answer")
        for call in calls_in(recalled.pop(exchange.start, ())):
            chat.follow(call)
        previous = exchange
    return chat.tools()


async def read_ahead(finder: ToolFinder, history: History) -> None:
    """Fill the finder's cache for `added_tools`, with pauses in which other requests are served."""
    has_need, pause_at = False, time.perf_counter() + READING_SECONDS
    for exchange in latest_exchanges(history):
        if question := question_of(exchange):
            has_need |= bool(finder.read(*question).needs)
        has_need = has_need or bool(_needs_of_answer(finder, exchange))
        if time.perf_counter() > pause_at:
            await asyncio.sleep(0)
            pause_at = time.perf_counter() + READING_SECONDS


def latest_exchanges(history: History) -> list[Exchange]:
    """The start moves in large steps, so that the tools stay the same for many turns."""
    start = max(0, len(history.exchanges) // READ_MESSAGES - 1) * READ_MESSAGES
    return [*history.exchanges[start:], history.current]


def question_of(exchange: Exchange) -> tuple[str, Callable[[], str]] | None:
    """Return the digest of what the user asked, and a function that gives its text."""
    if (message := exchange.request) is None:
        return None
    digest = exchange.question if message is exchange.message else digests.of_question(message)
    return digest, partial(_typed, message)


def _needs_of_answer(finder: ToolFinder, exchange: Exchange) -> Needs:
    if not exchange.answer:
        return ()
    key, text = f"answer {exchange.answer_digest}", partial(_gist, exchange.answer)
    return _clear(finder.read(key, text).needs)


def _typed(message: Message) -> str:
    """A message without the documents and notes that a UI adds, often to the latest alone."""
    text = digests.as_typed(message.lines)
    return digests.without_blocks(text).strip() or text


def _gist(answer: Message) -> str:
    """A short answer, or the question that ends a long one. All of that would match any tool."""
    text = digests.without_thinking(answer.text)
    if len(text) <= SHORT_ANSWER_CHARACTERS:
        return text
    last = re.split(r"[.!]\s|\n", text[-SHORT_ANSWER_CHARACTERS:])[-1]
    return last if last.endswith("?") else ""


def _clear(needs: Needs) -> Needs:
    return tuple(need for need in needs if need.is_clear)


class _ChatTools:
    """Gathers a chat's tools, and drops those longest out of use when there are too many."""

    def __init__(self, toolset: Toolset, finder: ToolFinder, share: float) -> None:
        self._toolset = toolset
        self._finder = finder
        self._room = share * finder.room
        self._always = {tool.name for tool in toolset.offered}
        self._last_used: dict[str, int] = {}
        """When each tool was last wanted, in the order in which the prompt lists them."""
        self._reasons: dict[str, str] = {}
        self._step = 0
        self.is_empty = True
        """No message or call has asked for a tool yet."""
        self._helpers_at: int | None = None
        """The place in the list of the tool that reads on in a cut result."""

    def tools(self) -> list[tuple[Tool, str]]:
        tools = [(self._finder.shown(name)[0], self._reasons[name]) for name in self._last_used]
        if (place := self._helpers_at) is not None:
            tools[place:place] = [(tool, CUT_RESULT) for tool in self._toolset.helpers]
        return tools

    def begin_with(self, needs: Needs) -> None:
        """Add the tools that the system text names, which say nothing of the chat's subject."""
        self.meet(needs, "named in the system text")
        self.is_empty = True

    def meet(self, needs: Iterable[Need], reason: str) -> None:
        """Add tools for a message. That costs a chat its cache, so it takes a clear match."""
        wanted: list[str] = []
        for need in needs:
            # A stored need may name a tool that the caller has lost since.
            names = [name for name in need.names if name in self._toolset.tools]
            enough = [name for name in names[:1] if name in self._always or name in wanted]
            enough += (name for name in (*names[:1], *need.rivals) if name in self._last_used)
            if enough:
                wanted.append(enough[0])
            elif need.is_clear or self.is_empty:
                wanted += names
        self._want(wanted, reason)

    def follow(self, call: CallRecord) -> None:
        if call.name == SEARCH_TOOL and call.state is not CallState.REFUSED:
            arguments = msgspec.json.decode(call.arguments)
            self._want(self._finder.search(str(arguments.get("query", ""))), "found by a search")
        elif call.name in self._toolset.tools:
            self._want([call.name], "called before")
        elif call.name != READ_TOOL:  # Earlier releases called tools through `toolhop_call_tool`.
            self._want([name for _, name in call.uses[:1]], "called before")
        if self._helpers_at is None and can_be_read_on(call.result):
            self._helpers_at = len(self._last_used)

    def _want(self, names: Sequence[str], reason: str) -> None:
        self.is_empty = self.is_empty and not names
        self._step += 1
        used, count = self._last_used, len(self._last_used)
        names = [*dict.fromkeys(n for n in names if n in self._toolset.tools)]
        self._reasons |= dict.fromkeys(names, reason)
        used |= {name: self._step for name in names if name not in self._always}
        if len(used) == count or self._fits(1):
            return
        # Down to half, so that the next tools to be added again leave the others in place.
        for name in sorted(used.keys() - names, key=lambda name: (used[name], name)):
            if not self._fits(0.5):
                del used[name]
        # The best match stays. Of the others the largest go first, so that the fewest are lost.
        for name in sorted(names[:0:-1], key=lambda name: -self._finder.shown(name)[1]):
            if not self._fits(1):
                used.pop(name, None)

    def _fits(self, share: float) -> bool:
        size = sum(self._finder.shown(name)[1] for name in self._last_used)
        return size <= share * self._room and len(self._last_used) <= share * MOST_TOOLS
