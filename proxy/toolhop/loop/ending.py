"""The ways in which a turn ends. Each stores the turn first, and then sends its last events."""

from collections.abc import Sequence

from msgspec.structs import replace

from toolhop.catalog.call import Call
from toolhop.events import AnswerStarted, ClientCall, ConfirmationAsked, Done, Text
from toolhop.history.messages import as_json
from toolhop.history.prompt import Prompt
from toolhop.history.turn_store import Answer, TurnStore
from toolhop.loop import sign_in
from toolhop.loop.citations import cite_named, cite_unnamed
from toolhop.loop.confirmation import question
from toolhop.loop.files import FileAccess, read_pictures, with_files
from toolhop.loop.output import OutputStream
from toolhop.loop.reading import HeldReply
from toolhop.loop.request import Request
from toolhop.loop.rounds import RoundRunner
from toolhop.replies import ToolCall


class Ending:
    def __init__(
        self,
        request: Request,
        prompt: Prompt,
        memory: TurnStore,
        rounds: RoundRunner,
        output: OutputStream,
        files: FileAccess | None,
    ) -> None:
        self._files = files
        self._request = request
        self._prompt = prompt
        self._memory = memory
        self._rounds = rounds
        self._output = output

    async def with_answer(
        self, held: HeldReply, theirs: list[ToolCall], mixed: bool = False
    ) -> None:
        """`mixed` means that the reply also called tools of ours, and so is the last round."""
        reply, record = held.reply, self._memory.record
        said = self._output.text_after(held.text)
        if record.rounds:
            is_own = mixed or said == reply.text
            record.answer = None if is_own else self._prompt.history.shown_prefix + reply.text
            record.reasoning, record.mixed = "" if mixed else reply.reasoning, mixed
        # llama-server ignores `parallel_tool_calls: false`.
        calls = [_for_client(call) for call in (theirs if self._request.parallel else theirs[:1])]
        if not self._request.has_call_ids:
            calls = [replace(call, id="") for call in calls]
        done = self._rounds.done("tool_calls" if calls and reply.finish == "stop" else reply.finish)
        if "://" in said:
            done = replace(done, citations=cite_named(said, self._prompt.all_rounds()))
        pieces = held.pieces
        if record.rounds or self._prompt.history.recalled:
            if not calls:  # Otherwise the answer that draws on the sources is still to come.
                rounds = self._prompt.rounds_for_question()
                unnamed = cite_unnamed(done.citations, rounds, len(said))
                done = replace(done, citations=done.citations + unnamed)
            done, links = self._with_files(done, len(said))
            if links:
                links = f"\n\n{links}" if said else links
                said, pieces = self._output.text_after(held.text + links), [*pieces, Text(links)]
        await self._memory.finish(Answer(self._output.model, said, calls, done))
        pictures = await read_pictures(done, self._files) if done.pictures else ()
        await self._output.send([*pieces, *pictures, *calls, done])

    async def with_question(self, calls: Sequence[Call]) -> bool:
        """Ask the user to sign in, or else to confirm calls.

        Return False, with nothing sent, if the store is down.
        """
        output, done = self._output, self._rounds.done("stop")
        if first := next((call for call in calls if call.new_link), None):
            if not (text := await sign_in.request(first, self._prompt.history)):
                return False
            calls = ()
        else:
            text = question(calls)
        done, links = self._with_files(done, 0)  # Now, since the user may never reply.
        text = f"{links}\n\n{text}" if links else text
        output.new_paragraph()
        if not await self._memory.ask(Answer(output.model, output.text_after(text), [], done)):
            return False
        asked = [ConfirmationAsked(call.id, call.name, call.shown_text or "{}") for call in calls]
        await output.send([*asked, Text(text), *await read_pictures(done, self._files), done])
        return True

    async def with_replay(self, answer: Answer) -> None:
        """Send a retry the answer that its turn has already given."""
        self._output.start(AnswerStarted(answer.model))
        text = [Text(answer.text)] if answer.text else []
        pictures = await read_pictures(answer.done, self._files)
        await self._output.send([*text, *pictures, *answer.calls, answer.done])

    def _with_files(self, done: Done, end: int) -> tuple[Done, str]:
        if not (self._files and (stored := self._prompt.new_files())):
            return done, ""
        return with_files(done, stored, self._request, self._files.base_url(), end)


def _for_client(call: ToolCall) -> ClientCall:
    # Arguments that cannot be mended go as they are, for the client to deal with.
    return ClientCall(call.id, call.name, as_json(call.arguments) or call.arguments, call.extras)
