"""Asks the model for each round, and asks again where a reply cannot be used."""

import time
from collections.abc import Awaitable, Collection
from contextlib import suppress

from msgspec.structs import replace

from toolhop.errors import BadRequest, ContextOverflow, UpstreamDown, UpstreamError
from toolhop.events import Done, Reasoning, RoundFailed, RoundFinished, RoundStarted
from toolhop.history.prompt import Prompt
from toolhop.history.records import calls_in
from toolhop.json_data import Json, decoded
from toolhop.loop.client_calls import simplified
from toolhop.loop.corrections import Corrections
from toolhop.loop.forcing import NoCallYet, UntilCall, as_calls, call_format
from toolhop.loop.markup import MarkupFilter, OpeningFilter, find_markup
from toolhop.loop.output import OutputStream
from toolhop.loop.preamble import HOLD_ALL, HOLD_NONE, Hold, hold_for
from toolhop.loop.reading import HeldReply, ReplyReader
from toolhop.loop.request import LENGTH_FIELDS, Request
from toolhop.loop.round_tools import RoundTools
from toolhop.loop.unparsed_calls import called_in_reasoning, without_cut_call
from toolhop.offload import offload
from toolhop.replies import Finish, Reply, Usage
from toolhop.telemetry.logs import log
from toolhop.upstream.assembly import is_whole
from toolhop.upstream.failures import may_be_about_schemas
from toolhop.upstream.model import ModelCapabilities, ModelClient
from toolhop.upstream.stream import ReplyStream

NO_TOOLS = "The model server says that this model does not support tools. Use one that does."


class RoundRunner:
    """Makes one turn's requests to the model, and counts their tokens."""

    def __init__(
        self,
        request: Request,
        model: ModelClient,
        tools: RoundTools,
        prompt: Prompt,
        output: OutputStream,
        preamble: str,
    ) -> None:
        self._request = request
        self._model = model
        self._tools = tools
        self._prompt = prompt
        self._output = output
        self._preamble = preamble
        self._options = dict(request.options)
        self._own_stops: list[str] = []
        self._corrections: list[Json] = []
        """The messages that follow the prompt while a round is asked again."""
        self._simplifies_schemas = False
        """The server has refused the schema of one of the client's tools."""
        self._last: Reply | None = None
        self._requests = 0
        self._total = Usage()
        self._tokens_kept = 0
        """Completion tokens, without those of replies that were thrown away."""

    @property
    def is_out_of_tokens(self) -> bool:
        most = self._request.max_tokens
        return most is not None and self._tokens_kept >= most

    def done(self, finish: Finish) -> Done:
        last, kept, total = self._last, self._tokens_kept, self._total
        if last is None:  # A resumed turn may end before it asks the model anything.
            return Done(finish, total, total, 0)
        reasoning = min(total.reasoning_tokens, kept)
        usage = replace(last.usage, completion_tokens=kept, reasoning_tokens=reasoning)
        done = Done(finish, usage, total, self._requests, [], last.extras, last.usage_extras)
        if finish == "length" and (context := self._prompt.results.model.context_tokens):
            used = last.usage.prompt_tokens + last.usage.completion_tokens
            return replace(done, is_context_full=used >= context - 2)  # Servers stop just short.
        return done

    def count(self, usage: Usage) -> None:
        self._requests += 1
        self._total += usage

    async def next(self) -> HeldReply:
        """Get a reply in which the model may call tools."""
        corrections = Corrections(self._prompt, self._request.client_tools, self._tools.names)
        self._corrections = corrections.messages
        held = await self._ask_for_whole_calls()
        while (usable := self._review(corrections, held)) is None:
            sent_before = self._output.pieces_sent
            try:
                held = await self._ask_for_whole_calls()
            except UpstreamError:
                # The correction may not fit the context, and a flawed reply is better than none.
                if self._output.pieces_sent > sent_before:
                    raise
                usable = held
                break
        self._corrections = []
        return self._keep(usable)

    def _review(self, corrections: Corrections, held: HeldReply) -> HeldReply | None:
        # An answer in a response format may well look like a call.
        is_answer = self._request.answer_options and not held.reply.calls
        return (
            held if is_answer or self._request.choice.mode == "none" else corrections.review(held)
        )

    async def _ask_for_whole_calls(self) -> HeldReply:
        held = await self._ask_with_tools()
        if self._stop_cut_a_call(held):
            # A stop string also matches inside a call, so from here on toolhop applies it.
            self._own_stops = _strings(self._options.pop("stop"))
            held = await self._ask_with_tools()
        if called_in_reasoning(held.reply):
            log.warning("call_in_reasoning")
            held = await self._ask_with_tools()
        if called_in_reasoning(held.reply):
            raise UpstreamError(
                502,
                "The model twice wrote a tool call inside its reasoning, where calls are not run. "
                "Check its chat template, or turn its thinking off.",
                code="call_in_reasoning",
            )
        return held

    async def last(self) -> HeldReply:
        """Get an answer from a model that would go on calling tools.

        With `tool_choice: none`, llama-server keeps its cache but only turns its parser off, so the
        model may still write a call as text. It is then asked again with no tools in the prompt.
        """
        offered = self._tools.fields(first=False)
        for tools in {**offered, "tool_choice": "none"} if offered else {}, {}:
            fields = {**self._request.answer_options, **tools}
            held = await self._ask(fields, self._hold(may_call=True), filters_markup=True)
            if not (held.had_markup or held.reply.calls):
                break
        finish = held.reply.finish if held.reply.text.strip() else "length"
        return self._keep(held.with_reply(calls=(), finish=finish))

    async def _ask_with_tools(self) -> HeldReply:
        first, answer_format = not self._prompt.rounds, self._request.answer_options
        tools, may_call = self._tools.fields(first), self._tools.may_call_ours(first)
        if forced := self._tools.forced(first):
            return without_cut_call(await self._force_call(tools, forced))
        if may_call and answer_format:
            # Under a response format the model cannot call, and would invent the data instead.
            draft = await self._ask(tools, HOLD_ALL, is_draft=True)
            reply = draft.reply
            if reply.calls or self._stop_cut_a_call(draft) or called_in_reasoning(reply):
                await self._output.send([Reasoning(reply.reasoning)] if reply.reasoning else [])
                return draft
            if "grammar" in answer_format:  # llama-server refuses a grammar beside tools.
                tools = {}
        parses_calls = bool(tools) and tools.get("tool_choice") != "none"
        # A prompt that shows tools or calls invites a call, even if the server will not parse it.
        filters_markup = not parses_calls and bool(tools or self._prompt.all_rounds())
        fields, hold = {**answer_format, **tools}, self._hold(may_call)
        held = await self._ask(fields, hold, filters_markup=filters_markup)
        if held.reply.calls:
            self._model.note_call(held.reply.text)
        return without_cut_call(held) if parses_calls else held

    async def _force_call(self, tools: Json, names: Collection[str]) -> HeldReply:
        """Ask in the model's own format for calls, and then in one that the server enforces."""
        if self._prompt.history.prefill:
            return await self._ask(tools, HOLD_ALL)
        first = None
        with suppress(NoCallYet):
            first = await self._ask(tools, HOLD_ALL, until_call=True)
            if called := as_calls(first, names):
                return called
        log.info("round_retried", reason="no_required_call")
        # The tools stay, so that the model reads their descriptions and the cache holds.
        caller, size = self._tools.scope.caller, self._tools.size()
        response_format = await offload(caller, size, call_format, tools["tools"])
        fields = {"tools": tools["tools"], "response_format": response_format}
        try:
            held = await self._ask(fields, HOLD_ALL, is_draft=True, ignores_stop=True)
            if held.reply.finish == "length":
                held = held.with_text("")
            if called := as_calls(held, names):
                return called
        except UpstreamDown:
            raise
        except UpstreamError as error:  # Not every server takes a response format.
            log.warning("call_format_refused", reason=error.message)
        return first or await self._ask(tools, HOLD_ALL)

    def _hold(self, may_call: bool) -> Hold:
        if self._own_stops or not self._request.stream:
            return HOLD_ALL
        if self._preamble == "show" or not may_call:
            return HOLD_NONE
        if self._preamble == "hide":
            return HOLD_ALL
        return hold_for(self._model.preambles)

    def _stop_cut_a_call(self, held: HeldReply) -> bool:
        reply = held.reply
        if "stop" not in self._options or reply.finish != "stop":
            return False
        if not self._tools.may_call_ours(first=not self._prompt.rounds):
            return False
        if reply.calls:
            return not is_whole(reply.calls[-1].arguments)
        is_unseen = held.text == reply.text
        return not reply.text.strip() or (is_unseen and find_markup(reply.text) is not None)

    async def _ask(
        self,
        fields: Json,
        hold: Hold,
        *,
        is_draft: bool = False,
        filters_markup: bool = False,
        until_call: bool = False,
        ignores_stop: bool = False,
    ) -> HeldReply:
        """Get one reply. If the server refuses the prompt, change that and ask again."""
        prompt, output, fields = self._prompt, self._output, self._fields(fields, until_call)
        if ignores_stop:
            fields.pop("stop", None)
        # An answer in a response format may well look like a call.
        filters_markup = filters_markup and not self._request.answer_options

        async def build(capabilities: ModelCapabilities) -> Json:
            if capabilities.refuses_tools and self._request.needs_tools:
                raise BadRequest(NO_TOOLS, "tools")
            prompt.use_model(capabilities)
            body = {**fields, "messages": prompt.messages() + self._corrections}
            if self._simplifies_schemas and "tools" in body:
                caller, theirs = self._tools.scope.caller, self._request.client_tools
                size = self._tools.size()
                body["tools"] = await offload(caller, size, simplified, body["tools"], theirs)
            await output.send([RoundStarted(body, self._tools.reasons(body))])
            return body

        def read(stream: ReplyStream) -> Awaitable[HeldReply]:
            markup: MarkupFilter | OpeningFilter | None = None
            if filters_markup:
                markup = MarkupFilter(self._tool_names())
            elif "tools" in fields and hold is not HOLD_ALL and not self._request.answer_options:
                markup = OpeningFilter(self._tools.names())
            if until_call:
                stream.body = UntilCall(stream.body)
            taken_ids = {call.id for call in calls_in(prompt.rounds)}
            return ReplyReader(output, hold, markup, is_draft).read(stream, taken_ids)

        output.new_paragraph()
        while True:
            sent_before, start = output.pieces_sent, time.perf_counter()
            try:
                held = await self._model.complete(build, read, prompt.history.shown_prefix)
                break
            except UpstreamError as error:
                await output.send([RoundFailed(error)])
                is_final = isinstance(error, UpstreamDown) or output.pieces_sent > sent_before
                if is_final or not await self._adapt(error, fields):
                    raise
                log.info("round_retried", reason=error.message)
        self.count(held.reply.usage)
        output.queue(RoundFinished(held.reply, time.perf_counter() - start))
        prompt.measure(held.reply)
        return held

    async def _adapt(self, error: UpstreamError, fields: Json) -> bool:
        """Change the prompt, or the tools in `fields`. Return whether there was anything to try."""
        tools, rounds = self._tools, self._prompt.rounds
        has_changed = await self._prompt.adapt(error)
        if "tools" in fields:
            if has_changed:
                tools.update(rounds)  # A result may now have been cut.
            elif isinstance(error, ContextOverflow):
                has_changed = tools.shrink(rounds)
            elif self._request.client_tools and may_be_about_schemas(error):
                has_changed, self._simplifies_schemas = not self._simplifies_schemas, True
            fields["tools"] = tools.fields(first=not rounds)["tools"]
        return has_changed

    def _fields(self, own: Json, prefers_stream: bool) -> Json:
        """Return a request's fields, all but its messages."""
        request, fields = self._request, {**self._options, **own}
        if self._tokens_kept and request.max_tokens is not None:
            left = request.max_tokens - self._tokens_kept
            fields |= {name: left for name in LENGTH_FIELDS if name in fields}
        if "tools" not in fields:
            fields.pop("parallel_tool_calls", None)  # OpenAI's own servers refuse it alone.
        # llama-server refuses logprobs beside tools in a stream, but serves them whole.
        streams = request.stream or prefers_stream
        fields["stream"] = streams and not (request.logprobs and "tools" in fields)
        stream_options = fields.pop("stream_options", {})
        if fields["stream"]:
            fields["stream_options"] = {**stream_options, "include_usage": True}
        return fields

    def _tool_names(self) -> list[str]:
        remembered = (call.name for call in calls_in(self._prompt.history.rounds()))
        return sorted({*self._tools.names(), *remembered})

    def _keep(self, held: HeldReply) -> HeldReply:
        """Count a reply that the turn will use, and end its text at any stop string."""
        reply = self._last = held.reply
        self._tokens_kept += reply.usage.completion_tokens
        ends = [reply.text.index(stop) for stop in self._own_stops if stop in reply.text]
        if ends and not reply.calls:
            return held.with_text(reply.text[: min(ends)]).with_reply(finish="stop")
        return held.with_reply(finish="length") if held.had_markup and not reply.text else held


def _strings(stop: object) -> list[str]:
    value = decoded(stop)
    return [s for s in (value if isinstance(value, list) else [value]) if s and isinstance(s, str)]
