"""The middleware that runs the owner's `before_call` and `after_call` hooks."""

from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from toolhop import api
from toolhop.api import ToolError, ToolResult
from toolhop.catalog.arguments import mend_values, misreadings
from toolhop.catalog.call import Call, Handler, Outcome
from toolhop.catalog.helpers import HELPER_SOURCE
from toolhop.catalog.hooks import HookFailed
from toolhop.catalog.placeholders import with_personal_arguments
from toolhop.catalog.results import OUTCOME_UNKNOWN, cleaned, failure
from toolhop.catalog.tool import InvalidCall, Refused
from toolhop.events import NOT_RUN
from toolhop.json_data import Json, decode_object
from toolhop.telemetry.masking import mask

if TYPE_CHECKING:
    from toolhop.catalog.runner import Runner

NOT_LOADED = "the server's config lists a hook file that is not loaded. Its log says why."
WITHHELD = "The call ran, so do not repeat it, but its result is withheld"
FAILED = "The call ran and failed, and its error is withheld"


async def before_call(runner: "Runner", call: Call, proceed: Handler) -> Outcome:
    if call.source == HELPER_SOURCE:
        return await proceed(call)
    _keep_parent_unshared(call)
    hooks, fixed = runner.hooks, _fixed(call)
    # Mended now, or "100" would pass a hook as text and then reach the tool as a number.
    call.arguments, call.rewritten = mend_values(call.arguments, call.tool.parameters), None
    seen, mistyped = _for_hooks(call), _mistyped(call)
    try:
        if hooks.is_incomplete:
            raise HookFailed(NOT_LOADED)
        with hooks.contexts("before_call", runner, call.scope, call.root.within) as contexts:
            for context in contexts:
                if (changed := await context.run(call=seen)) is not None:
                    call.arguments = {
                        name: value
                        for name, value in changed.items()
                        if name not in fixed or value != fixed[name]
                    }
                    call.rewritten, seen = _masked(call.arguments), _for_hooks(call, seen)
    except (ToolError, HookFailed) as error:
        call.is_refused_by_hook = True
        raise Refused(f"Not run: {error}") from None
    if left := mistyped and mistyped & _mistyped(call):  # A hook may have put them right.
        raise InvalidCall(f"Invalid arguments: {min(left)}.")
    return await proceed(call)


async def after_call(runner: "Runner", call: Call, proceed: Handler) -> Outcome:
    outcome = await proceed(call)
    # toolhop's own tools give only tools' names, and further pages of what the hooks have passed.
    if call.source == HELPER_SOURCE or outcome.status in NOT_RUN:
        return outcome
    _keep_parent_unshared(call)
    result, seen = outcome.result, _for_hooks(call, failed=not outcome.ok)
    try:
        with runner.hooks.contexts("after_call", runner, call.scope, call.root.within) as contexts:
            for context in contexts:
                if (changed := await context.run(call=seen, result=result)) is not None:
                    result = changed
    except (ToolError, HookFailed) as error:
        if outcome.status == "unknown":
            return failure("unknown", f"The call's error is withheld: {error}")
        return failure("error", f"{WITHHELD if outcome.ok else FAILED}: {error}")
    if result is outcome.result:
        return outcome
    if any(context.uses_account for context in contexts):
        call.note_account_use()
    used = {use for context in contexts for use in context.uses} - {*outcome.uses}
    changed = replace(outcome, result=_truthful(result, outcome), uses=(*outcome.uses, *used))
    return await cleaned(call, changed, outcome.result.masked)


def _mistyped(call: Call) -> set[str]:
    """Find what a tool would read otherwise than a hook does: "no" is true, until validated."""
    return {*misreadings([call.arguments], [call.tool.parameters], exact=True)}


def _keep_parent_unshared(call: Call) -> None:
    """Hooks may decide by caller, so a result built on this call must not be cached for all."""
    if call.parent:
        call.parent.note_caller_dependence()


def _for_hooks(call: Call, earlier: api.Call | None = None, *, failed: bool = False) -> api.Call:
    fixed = {name: value for name, value in _fixed(call).items() if value is not None}
    confirmed = None
    if earlier:
        confirmed = earlier.confirmed
    elif call.confirmed:
        confirmed = decode_object(call.asked) if call.asked else call.arguments
    return api.Call(call.tool.hook_name, fixed | call.arguments, call.source, confirmed, failed)


def _fixed(call: Call) -> Json:
    return call.tool.fixed | with_personal_arguments(call, {})


def _truthful(result: ToolResult, before: Outcome) -> ToolResult:
    """A hook cannot take away the warning that the call may have taken effect."""
    if before.status == "unknown" and OUTCOME_UNKNOWN not in result.text:
        return replace(result, text=f"{result.text} {OUTCOME_UNKNOWN}")
    return result


def _masked(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _masked(each) for name, each in value.items()}
    if isinstance(value, list):
        return [*map(_masked, value)]
    return mask(value) if isinstance(value, str) else value
