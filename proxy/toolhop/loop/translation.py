"""Has the model put a message into English, so that it can be matched with English tools.

A small model that sees no fitting tool says so, and does not search. But it translates well enough.
The translation only chooses tools: neither the chat nor the client ever sees it.
"""

import time
from collections.abc import Callable

import msgspec

from toolhop.catalog.finder import Needs, ToolFinder, both_ends
from toolhop.errors import UpstreamDown, UpstreamError
from toolhop.events import RoundFailed, RoundFinished, RoundStarted
from toolhop.history import digests
from toolhop.history.index import TurnIndex
from toolhop.history.paging import UNREMEMBERED_SECONDS
from toolhop.history.turn_store import TurnStore
from toolhop.json_data import Json
from toolhop.loop.chat_tools import latest_exchanges, question_of
from toolhop.loop.output import OutputStream
from toolhop.offload import offload
from toolhop.replies import Reply, Usage
from toolhop.telemetry.logs import log
from toolhop.upstream.model import ModelCapabilities, ModelClient
from toolhop.upstream.stream import ReplyStream

END_CHARACTERS = 200
MOST_TOKENS = 120
_TASK = "Translate this into English. Reply with the translation only.\n\n"
# An example keeps a small model from answering the message instead.
_EXAMPLE = (
    {"role": "user", "content": f"{_TASK}Ouvre le rapport. Quel est le total ?"},
    {"role": "assistant", "content": "Open the report. What is the total?"},
)


class Translator:
    def __init__(
        self,
        connect: Callable[[], ModelClient],
        memory: TurnStore,
        output: OutputStream,
        count: Callable[[Usage], None],
    ) -> None:
        """`connect` makes a client that leaves the chat's own slot, and so its cache, alone."""
        self._connect = connect
        self._turn = memory
        self._output = output
        self._count = count

    async def needs(self, finder: ToolFinder) -> dict[str, Needs]:
        """Return the needs of the chat's messages in other languages, by their digests.

        Only the latest message is translated. For later turns, the store keeps the names of its
        tools, and none of its words.
        """
        exchanges, memory = latest_exchanges(self._turn.history), self._turn.shared.memory
        texts = dict(filter(None, map(question_of, exchanges)))
        foreign = [digest for digest, text in texts.items() if finder.read(digest, text).is_foreign]
        if not foreign:
            return {}
        index = TurnIndex(self._turn.caller)

        # By the typed text, since a UI may send the message without its note from the next turn on.
        def key(digest: str) -> bytes:
            return index.key("needs", digests.digest((finder.digest + texts[digest]()).encode()))

        size = self._turn.history.size
        keys = await offload(self._turn.caller, size, lambda: {d: key(d) for d in foreign})
        stored = await memory.get([*keys.values()])
        needs = {
            d: msgspec.json.decode(stored[k], type=Needs) for d, k in keys.items() if k in stored
        }
        latest, _ = question_of(exchanges[-1]) or ("", None)
        if latest in needs or latest not in keys:
            return needs
        if english := await self._translate(texts[latest]()):
            needs[latest] = finder.needs(english)
            seconds = memory.seconds if memory.enabled else UNREMEMBERED_SECONDS
            value = msgspec.json.encode(needs[latest])
            await memory.write([index.write(keys[latest], value, seconds)])
        return needs

    async def _translate(self, text: str) -> str:
        output, history = self._output, self._turn.history
        # In this order, since a code that is cut in two would not be recognised.
        text = both_ends(history.without_sign_ins(text), END_CHARACTERS)
        messages = [*_EXAMPLE, {"role": "user", "content": _TASK + text}]

        async def build(model: ModelCapabilities) -> Json:
            body: Json = {
                "messages": messages,
                "stream": False,
                "temperature": 0,
                "max_tokens": MOST_TOKENS,
            }
            if model.is_llama_server:  # Others may refuse the field.
                body["chat_template_kwargs"] = {"enable_thinking": False}
            await output.send([RoundStarted(body)])
            return body

        start = time.perf_counter()
        try:
            reply = await self._connect().complete(build, _whole)
        except UpstreamError as error:
            await output.send([RoundFailed(error)])
            if isinstance(error, UpstreamDown):
                raise
            log.warning("translation_failed", reason=error.message)
            return ""
        self._count(reply.usage)
        output.queue(RoundFinished(reply, time.perf_counter() - start))
        # A model that thinks may not get to its answer, but its thoughts restate the message.
        return digests.without_thinking(reply.text) or reply.reasoning


async def _whole(stream: ReplyStream) -> Reply:
    while not stream.body.ended:
        await stream.read()
    return stream.reply(set())
