"""The loop: ask the model, run its calls, and ask again until it answers."""

from collections.abc import Callable, Sequence

from toolhop.config import Config
from toolhop.events import Sink
from toolhop.history.prompt import Prompt
from toolhop.history.records import CallState, Round
from toolhop.history.turn_store import TurnStore
from toolhop.loop.before_turn import add_to_turn
from toolhop.loop.calls import CallRunner
from toolhop.loop.chat_tools import read_ahead
from toolhop.loop.confirmation import CANNOT_ASK
from toolhop.loop.ending import Ending
from toolhop.loop.files import FileAccess
from toolhop.loop.output import OutputStream
from toolhop.loop.request import Request
from toolhop.loop.round_tools import RoundTools
from toolhop.loop.rounds import RoundRunner
from toolhop.loop.translation import Translator
from toolhop.upstream.model import ModelClient

OUT_OF_ROUNDS = "[No more tool calls can be made for this answer. Answer now with what you have.]"
REFUSED_AGAIN = "[This call was just refused in the same way. Answer now with what you have.]"


async def run_turn(
    request: Request,
    model: ModelClient,
    tools: RoundTools,
    memory: TurnStore,
    sink: Sink,
    config: Config,
    background_model: Callable[[], ModelClient],
    files: FileAccess | None,
) -> None:
    """Answer one request, sending everything that happens to `sink`."""
    output = OutputStream(sink, config, request.wants_events)
    prompt = Prompt(memory, tools.size, request.max_tokens, tools.allowed.permits)
    rounds = RoundRunner(request, model, tools, prompt, output, config.preamble)
    calls = CallRunner(request, tools, prompt, memory, output)
    end = Ending(request, prompt, memory, rounds, output, files)
    try:
        if not request.background:
            await memory.open(tools.allowed)
        if memory.replay:
            return await end.with_replay(memory.replay)
        if tools.runner.has_turn_hooks and not request.background:
            await add_to_turn(tools, prompt, memory, model)
        if finder := tools.scope.toolset.finder:
            await read_ahead(finder, memory.history)
            translator = Translator(background_model, memory, output, rounds.count)
            tools.translated = await translator.needs(finder)
        tools.update(prompt.rounds)
        waiting = await calls.resume(model)
        while True:
            if waiting:
                if await end.with_question(waiting):
                    return None
                await calls.refuse(waiting, CANNOT_ASK)
            if _must_answer(prompt.rounds, config.limits.rounds):
                return await end.with_answer(await rounds.last(), [])

            held = await rounds.next()
            ours, theirs = tools.split(held.reply.calls)
            if not ours:
                return await end.with_answer(held, theirs)
            held = held.without_pieces()  # Text before a call of ours is not the answer.
            if not theirs and rounds.is_out_of_tokens:
                held = held.with_reply(finish="length")
            # Without memory, the results of a round with both kinds would never reach the model.
            if held.reply.finish != "stop" or (theirs and not memory.remembers):
                return await end.with_answer(held, theirs)

            waiting = await calls.run_round(held.reply, ours, can_ask=not theirs)
            tools.update(prompt.rounds)
            if theirs:
                return await end.with_answer(held, theirs, mixed=True)
    except BaseException:
        output.close()
        await memory.broke_off(output.text, calls.unfinished)
        raise
    finally:
        output.close()


def _must_answer(rounds: Sequence[Round], most: int) -> bool:
    """Whether tool use has to end. If so, the last round gets a notice that tells the model."""
    if len(rounds) >= most:
        rounds[-1].notice = OUT_OF_ROUNDS
    elif len(rounds) > 1 and _refusals(rounds[-2]) == _refusals(rounds[-1]) != []:
        rounds[-1].notice = REFUSED_AGAIN
    return bool(rounds and rounds[-1].notice)


def _refusals(round: Round) -> list[tuple[str, str, str]]:
    """A round's calls, if none of them ran. One that runs may be polling, and is no dead end."""
    if any(call.state is not CallState.REFUSED for call in round.calls):
        return []
    return sorted((call.name, call.arguments, call.result) for call in round.calls)
