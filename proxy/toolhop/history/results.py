"""One turn's results in full, and as much of each as the prompt can take."""

import re
from collections.abc import Sequence
from functools import lru_cache

from toolhop.api import ToolResult
from toolhop.caller import Caller
from toolhop.catalog.files import notes_for_model
from toolhop.history.paging import Pager
from toolhop.history.records import CallRecord, Round, calls_in, size_of
from toolhop.store.files import StoredFile
from toolhop.upstream.model import ModelCapabilities

CUT_MARK_BYTES = 100
MOST_IMAGES = 4
START_CHARACTERS = 20_000

_COMMON_TOKENS = (
    r"<[|｜][^<>\s]{1,60}>|<[^<>\s|]{1,60}\|>|<__(?:media|image)\w*>"
    r"|</?(?:tool_call|tool_response|think|bos|eos|(?:start|end)_of_\w+|unused\d+|SPECIAL_\d+)>"
    r"|\[/?(?:INST|SYSTEM_PROMPT|AVAILABLE_TOOLS|TOOL_(?:CALLS|RESULTS|CONTENT))\]"
)
_NOTES = re.compile(r"(?m)\n?^\[(?:Cut at character .*|(?:Image|\d+ images) .*, not shown\.)\]$")


class Results:
    def __init__(self, pager: Pager, caller: Caller) -> None:
        self.model = ModelCapabilities()
        self._full: dict[str, ToolResult] = {}
        """The uncut results, by their calls' ids."""
        self._pager = pager
        self._caller = caller
        self._most_images = MOST_IMAGES

    def add(self, call: CallRecord, result: ToolResult) -> None:
        """Take a result. Until it is `cut`, the call holds its start, in case the turn breaks."""
        self._full[call.id] = result
        call.result, call.masked = self.without_control_tokens(start_of(result)), result.masked

    def add_files(self, call: CallRecord, files: Sequence[StoredFile]) -> None:
        call.files = tuple(file for file in files if file.token)
        call.file_notes = self.without_control_tokens("\n".join(notes_for_model(files)))

    def size(self, call: CallRecord) -> int:
        return len(self._full[call.id].text.encode())

    async def shrink(self, rounds: Sequence[Round]) -> bool:
        """Drop the images, or else halve the largest results. Return whether that saved room."""
        before, calls = size_of(rounds), self._calls(rounds)
        if await self.drop_images(rounds):
            return True
        limit = max((len(call.result.encode()) for call in calls), default=0) // 2
        for call in calls:
            if len((longer := call.result).encode()) > limit:
                await self.cut(call, max(0, limit - CUT_MARK_BYTES))
                call.result = min(longer, call.result, key=len)  # The mark may outweigh the cut.
        return size_of(rounds) < before

    async def drop_images(self, rounds: Sequence[Round]) -> bool:
        self._most_images = 0
        with_images = [call for call in self._calls(rounds) if call.images]
        for call in with_images:
            await self.cut(call, len(call.result.encode()))
        return bool(with_images)

    def _calls(self, rounds: Sequence[Round]) -> list[CallRecord]:
        calls = [call for call in calls_in(rounds) if call.state.has_result]
        for call in calls:  # Of a result from an earlier request, only the cut one is left.
            self._full.setdefault(call.id, ToolResult(call.result, call.images, call.sources))
        return calls

    async def cut(self, call: CallRecord, limit: int) -> None:
        """Put at most `limit` bytes of its result into `call`."""
        result = self._full[call.id]
        lines = [shown := result.text[:limit].encode()[:limit].decode(errors="ignore")]
        if len(shown) < len(result.text):
            lines.append(await self._pager.cut_mark(result, len(shown), call.uses, self._caller))
        call.images = result.images[: self._most_images] if self.model.vision else ()
        if unseen := result.images[len(call.images) :]:
            what = "Image" if len(unseen) == 1 else f"{len(unseen)} images"
            lines.append(f"[{what} ({unseen[0].media_type[:40]}), not shown.]")
        call.result = self.without_control_tokens("\n".join(filter(None, lines)))
        call.sources = result.sources

    def without_control_tokens(self, text: str) -> str:
        """Break up control tokens with a zero-width space, so that no result can forge a turn.

        llama-server reads their text, wherever it stands in the prompt, as the tokens themselves.
        """
        return _token_starts(self.model.control_tokens).sub("\\g<0>\N{ZERO WIDTH SPACE}", text)


def start_of(result: ToolResult) -> str:
    text = result.text
    return f"{text[:START_CHARACTERS]}\n[Cut.]" if len(text) > START_CHARACTERS else text


def without_notes(result: str) -> str:
    """Take off the lines that `Results.cut` adds for the model."""
    return _NOTES.sub("", result)


@lru_cache(maxsize=64)
def _token_starts(control_tokens: frozenset[str]) -> re.Pattern[str]:
    tokens = "|".join([_COMMON_TOKENS, *map(re.escape, sorted(control_tokens))])
    return re.compile(f"(?={tokens}).")
