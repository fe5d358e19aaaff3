"""Gives each request its own model client, tools and memory, and hands them to the loop."""

from collections import deque
from collections.abc import Awaitable, Callable
from functools import partial

from toolhop.caller import Caller
from toolhop.catalog.call import Scope
from toolhop.catalog.catalog import Catalog, Selection
from toolhop.catalog.runner import Runner
from toolhop.catalog.toolset import Toolset
from toolhop.config import Config, ModelConfig
from toolhop.errors import ApiError
from toolhop.events import Sink
from toolhop.fair_share import Priority
from toolhop.history.history import History
from toolhop.history.turn_store import SharedMemory, TurnStore
from toolhop.json_data import Json
from toolhop.loop.chat_tools import read_ahead
from toolhop.loop.files import FileAccess
from toolhop.loop.request import Request
from toolhop.loop.round_tools import RoundTools
from toolhop.loop.sign_in import redeem_code
from toolhop.loop.turn import run_turn
from toolhop.offload import offload
from toolhop.patterns import Patterns, matches
from toolhop.tokens import tokens_in
from toolhop.upstream.model import ModelClient
from toolhop.upstream.queue import Ticket

LARGEST_EXAMPLE_BYTES = 256 << 10
"""The warm-up keeps a request that it learns from, and reads it again every second."""

_ANY_MODEL = ModelConfig()


class Engine:
    def __init__(
        self,
        config: Config,
        catalog: Catalog,
        runner: Runner,
        connect: Callable[..., ModelClient],
        memory: SharedMemory,
    ) -> None:
        """`connect` makes the model client for one request."""
        self._config = config
        self._catalog = catalog
        self._runner = runner
        self._connect = connect
        self._memory = memory
        self._helpers = (memory.pager.tool,)
        self._new_chats: deque[tuple[Request, Caller]] = deque(maxlen=2 if config.warm_up else 0)

    async def answer(
        self, request: Request, caller: Caller, sink: Sink, files: FileAccess | None = None
    ) -> None:
        """Without `files`, the answer has no links to any."""
        settings = self.model_config(request.model, caller)
        as_sent = request  # The warm-up applies the defaults anew, since a reload may change them.
        request, history = await self._read(request, settings, caller)
        catalog = self._catalog
        if catalog.personal_sources:
            if not request.background:
                await redeem_code(catalog.personal_sources, caller, history)
            catalog = await catalog.of(caller)
        memory = TurnStore(self._memory, history, caller, request.model, request.retry)
        connect = partial(
            self._connect,
            settings.model or request.model,
            Ticket(caller, Priority.LOW if request.background else Priority.NORMAL),
            alias="" if settings is _ANY_MODEL else request.model,
            # All background requests share one slot, so that they evict no chat from the cache.
            conversation=b"background",
        )
        conversation = {} if request.background else {"conversation": memory.conversation}
        model = connect(
            **conversation, is_new=not history.exchanges, move_time=self._config.move_time
        )
        is_new = not (history.exchanges or request.background)
        if is_new and request.choice.mode == "auto" and request.size <= LARGEST_EXAMPLE_BYTES:
            self._new_chats.append((as_sent, caller))
        only = () if request.background else request.choice.only
        tools = self._tools(catalog, request, history, caller, only)
        await run_turn(request, model, tools, memory, sink, self._config, connect, files)

    def take_new_chats(self) -> list[tuple[Request, Caller]]:
        """Return the latest requests that began a chat, for the warm-up to learn from."""
        return [self._new_chats.popleft() for _ in range(len(self._new_chats))]

    def first_round(self, request: Request, caller: Caller) -> Json:
        """Return what a turn would first send to the model, without remembered results."""
        settings, catalog = self.model_config(request.model, caller), self._catalog
        request, history = _prepared(request, settings, bool(catalog.personal_sources))
        tools = self._tools(catalog, request, history, caller, request.choice.only)
        return _first_round(request, history, tools)

    async def count_prompt(self, request: Request, caller: Caller) -> Json:
        """Return `input_tokens`, marked as an estimate unless the model server counted them.

        Remembered results are left out, since they are dropped when the context is full.
        """
        settings = self.model_config(request.model, caller)
        request, history = await self._read(request, settings, caller)
        catalog = await self._catalog.of(caller)
        tools = self._tools(catalog, request, history, caller, request.choice.only)
        if finder := tools.scope.toolset.finder:
            await read_ahead(finder, history)
        body = _first_round(request, history, tools)
        # The tokens of a picture are not in the prompt's text, which is all that can be counted.
        if not any(message.attachments for message in request.messages):
            name = settings.model or request.model
            model = self._connect(name, Ticket(caller))
            if (tokens := await model.count_tokens(body)) is not None:
                return {"input_tokens": tokens}
        return {"input_tokens": tokens_in(history.size + tools.size()), "estimated": True}

    def tool_names(self, request: Request, caller: Caller) -> set[str]:
        """Return the names of the tools that a request may use, also from before a rename."""
        tools = self._toolset(self._catalog, request, caller, None).tools.values()
        return {name for tool in tools for name in tool.names[:2]}

    def model_config(self, name: str, caller: Caller) -> ModelConfig:
        """Return the settings for a model name, if the caller may use it."""
        if not matches(caller.rights.models, name):
            message = (
                f'This key may not use the model "{name[:100]}". GET /v1/models lists its own.'
            )
            raise ApiError(403, message, code="model_not_allowed", param="model")
        return self._config.models.get(name, _ANY_MODEL)

    def _read(
        self, request: Request, settings: ModelConfig, caller: Caller
    ) -> Awaitable[tuple[Request, History]]:
        has_sign_ins = bool(self._catalog.personal_sources)
        return offload(caller, request.size, _prepared, request, settings, has_sign_ins)

    def _tools(
        self, catalog: Catalog, request: Request, history: History, caller: Caller, only: Patterns
    ) -> RoundTools:
        allowed = self._toolset(catalog, request, caller, None)
        only = only and tuple(filter(allowed.get, only))  # Any other would be read as a glob.
        offered = allowed if only is None else self._toolset(catalog, request, caller, only)
        return RoundTools(request, history, self._runner, Scope(offered, caller, "chat"), allowed)

    def _toolset(
        self, catalog: Catalog, request: Request, caller: Caller, only: Patterns
    ) -> Toolset:
        lists = self.model_config(request.model, caller).tools, *caller.rights.tools, only
        return catalog.select(Selection(lists, frozenset(request.client_tools), self._helpers))


def _prepared(
    request: Request, settings: ModelConfig, has_sign_ins: bool
) -> tuple[Request, History]:
    """Apply a model name's sampling defaults and system text."""
    if settings.sampling:
        request = request.with_defaults(settings.sampling.model_dump(exclude_none=True))
    return request, History(request.messages, settings.system, has_sign_ins)


def _first_round(request: Request, history: History, tools: RoundTools) -> Json:
    tools.update(rounds=())
    messages = [*history.outgoing, *([history.prefill.raw] if history.prefill else [])]
    return {**request.options, **tools.fields(first=True), "messages": messages}
