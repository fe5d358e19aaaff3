"""Runs the owner's `before_turn` hooks, and puts what they return into the turn's record."""

from toolhop.api import ToolError
from toolhop.caller import GROUPS_PENDING
from toolhop.catalog.call import Scope
from toolhop.catalog.hooks import HookFailed
from toolhop.errors import ApiError
from toolhop.history.prompt import Prompt
from toolhop.history.turn_store import TurnStore
from toolhop.loop.round_tools import RoundTools
from toolhop.telemetry.masking import mask_start
from toolhop.upstream.model import ModelClient

LONGEST_REFUSAL = 2000


async def add_to_turn(
    tools: RoundTools, prompt: Prompt, memory: TurnStore, model: ModelClient
) -> None:
    """Run the hooks once for each user's message. Later requests find their text in the record."""
    history, record = memory.history, memory.record
    asked = history.latest_question()
    if not (asked and asked.request) or record.added or record.rounds or history.current.mark:
        return
    # Without memory, a request with the results of the client's calls has nothing to restore.
    if asked is not history.current and memory.remembers:
        return
    runner, scope = tools.runner, Scope(tools.allowed, memory.caller, "chat")
    said = history.without_sign_ins(asked.request.lines)
    if memory.caller.rights.groups_pending:
        raise _error(503, f"The request was not answered: {GROUPS_PENDING}", "groups_pending")
    try:
        with runner.hooks.contexts("before_turn", runner, scope) as contexts:
            texts = [await context.run(text=said) for context in contexts]
    except HookFailed as error:
        raise _error(500, f"The request was not answered: {error}", "hook_failed") from None
    except ToolError as error:
        message = mask_start(str(error), LONGEST_REFUSAL)[:LONGEST_REFUSAL]
        raise _error(403, message, "refused_by_hook") from None
    if text := "\n\n".join(filter(None, texts)):
        prompt.use_model(await model.capabilities())  # To know how much of it fits.
        record.added = prompt.fitted(text, tuple({use for c in contexts for use in c.uses}))
        await memory.save()  # A retry that takes the turn over gets the same text.


def _error(status: int, message: str, code: str) -> ApiError:
    return ApiError(status, message, code=code, headers={"X-Should-Retry": "false"})
