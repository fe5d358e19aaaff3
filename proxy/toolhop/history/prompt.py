"""One turn's prompt: the client's messages and the hidden rounds, fitted to the context."""

import re
from collections.abc import Callable, Sequence

from toolhop.catalog.tool import Uses
from toolhop.errors import ContextOverflow, UpstreamError
from toolhop.history.attachments import check_taken, with_placeholders
from toolhop.history.budget import Budget
from toolhop.history.messages import Outgoing
from toolhop.history.records import (
    Addition,
    CallRecord,
    Permits,
    Round,
    TurnRecord,
    TurnState,
    calls_in,
    size_of,
)
from toolhop.history.results import Results
from toolhop.history.turn_store import TurnStore
from toolhop.replies import Reply
from toolhop.store.files import StoredFile
from toolhop.surrogates import repair_text
from toolhop.telemetry.masking import MASK, mask_start
from toolhop.upstream.model import ModelCapabilities

_REJECTS_TEXT_BESIDE_REASONING = re.compile(
    r"content.*(thinking|reasoning)|(thinking|reasoning).*content"
)
_REJECTS_ATTACHMENT = re.compile(
    r"image|audio|video|multi-?modal|mmproj|\bfile\b|content\S*[ .]type", re.IGNORECASE
)


class Prompt:
    def __init__(
        self,
        memory: TurnStore,
        tool_bytes: Callable[[], int],
        max_tokens: int | None,
        permits: Permits,
    ) -> None:
        self.history = memory.history
        self.results = Results(memory.shared.pager, memory.caller)
        self._memory = memory
        self._permits = permits
        self._rates = memory.shared.bytes_per_token
        self._tool_bytes = tool_bytes
        self._budget = Budget(self.history.size, max_tokens)
        self._has_attachments = any(
            type(message.content) is list and message.attachments
            for message in self.history.messages
        )
        self._refused: set[int] = set()
        """The `id` of each of the client's messages whose attachments the server has refused."""

    @property
    def rounds(self) -> list[Round]:
        """This turn's, to which the loop adds."""
        return self._memory.record.rounds

    def permitted(self) -> TurnRecord:
        """A resumed turn may hold results that its caller has since lost the right to see."""
        own = self._memory.record
        return own.permitted(self._permits) if own.rounds or own.added else own

    def rounds_for_question(self) -> list[Round]:
        """This turn's rounds, and those before the client's own calls for the same question."""
        asked = self.history.latest_question()
        earlier = [
            turn.record
            for turn in self.history.recalled
            if turn.is_visible and asked and turn.exchange.start >= asked.start
        ]
        return [round for record in (*earlier, self.permitted()) for round in record.rounds]

    def new_files(self) -> list[StoredFile]:
        """The files for this question, and of a turn that broke off, that no message links to."""
        rounds = self.rounds_for_question()
        for turn in self.history.recalled[-1:]:
            if turn.record.state is not TurnState.FINISHED:
                rounds = turn.record.rounds + rounds
        files = dict.fromkeys(file for call in calls_in(rounds) for file in call.files)
        return [f for f in files if not any(f.token in m.text for m in self.history.messages)]

    def all_rounds(self) -> list[Round]:
        return [*self.history.rounds(), *self.rounds]

    def additions(self) -> list[Addition]:
        records = [*(turn.record for turn in self.history.recalled), self._memory.record]
        return [record.added for record in records if record.added]

    def fitted(self, text: str, uses: Uses) -> Addition:
        """Make a hook's text as safe as a tool's result, and give it the same share."""
        (limit,) = self._budget.result_limits([len(text)], 0)
        masked = repair_text(mask_start(text, limit))
        shown = masked.encode()[:limit].decode(errors="ignore")
        if len(shown) < len(masked) or len(text) > limit:
            shown += "\n[Cut.]"
        return Addition(self.results.without_control_tokens(shown), uses, MASK in shown)

    def use_model(self, model: ModelCapabilities) -> None:
        self._budget.fixed = self.history.size + self._tool_bytes()  # Tools may have been added.
        if added := self._memory.record.added:
            self._budget.fixed += added.size()
        if self._has_attachments and len(self.history.messages) == 1:
            check_taken(self.history.messages[0], model.refused_parts)
        if model is not self.results.model:
            if self.history.recalled:
                self._budget.rate = self._rates.get(self._memory.conversation, self._budget.rate)
            self.results.model = model
            self._budget.context_tokens = model.context_tokens or self._budget.context_tokens

    def messages(self) -> list[Outgoing]:
        sizes = [recalled.size for recalled in self.history.recalled]
        forgotten = self._budget.forgotten(sizes, size_of(self.rounds)) if sizes else 0
        own = self.permitted()
        messages = self.history.prompt(own, self.results.model, forgotten, self._as_taken)
        return [*map(self._as_taken, messages)] if self._has_attachments else messages

    async def fit(self, calls: Sequence[CallRecord], used: int) -> None:
        """Cut new results to their shares of what is left after `used` bytes of this turn."""
        used += sum(len(call.file_notes) for call in calls)
        limits = self._budget.result_limits([self.results.size(call) for call in calls], used)
        for call, limit in zip(calls, limits, strict=True):
            await self.results.cut(call, limit)

    def measure(self, reply: Reply) -> None:
        """Learn from a reply's usage how many bytes of this conversation make a token."""
        if reply.calls or self.history.recalled:
            self._budget.measure(reply.usage.prompt_tokens, size_of(self.rounds))
            self._rates[self._memory.conversation] = self._budget.rate

    async def adapt(self, error: UpstreamError) -> bool:
        """Change what the model server may have refused. Return whether there was anything."""
        rounds, quirks = self.rounds, self.results.model.quirks
        if isinstance(error, ContextOverflow):
            return self._budget.tighten(error, size_of(rounds)) or await self.results.shrink(rounds)
        if _REJECTS_ATTACHMENT.search(error.message):
            return await self.results.drop_images(rounds) or self._refuse_attachments()
        if quirks.no_text_beside_reasoning or not _REJECTS_TEXT_BESIDE_REASONING.search(
            error.message
        ):
            return False
        quirks.no_text_beside_reasoning = any(r.text and r.reasoning for r in self.all_rounds())
        return quirks.no_text_beside_reasoning

    def _as_taken(self, message: Outgoing) -> Outgoing:
        if id(message) in self._refused:
            return with_placeholders(message, lambda _: True)
        return with_placeholders(message, self.results.model.refused_parts.__contains__)

    def _refuse_attachments(self) -> bool:
        """Do without those of earlier messages, and next time without the latest message's too."""
        outgoing, current = self.history.outgoing, self.history.current
        # If the model has vision, a user is better told why their new picture cannot be read.
        keeps_latest = len(self.history.messages) == 1 or (
            self.results.model.vision and current.message
        )
        for messages in outgoing[: current.start], [] if keeps_latest else outgoing:
            shown = [m for m in messages if id(m) not in self._refused]
            if refused := [m for m in shown if with_placeholders(m, lambda _: True) is not m]:
                self._refused.update(map(id, refused))
                return True
        return False
