"""The two ends of a sign-in in a chat: the link that ends a turn, and the code that follows."""

from collections.abc import Sequence

from toolhop.caller import Caller
from toolhop.catalog.accounts import Account, PersonalSource, SignInFailed
from toolhop.catalog.call import Call
from toolhop.errors import StoreError
from toolhop.history import confirmation_text, sign_in_text
from toolhop.history.history import History
from toolhop.telemetry.logs import log


async def request(call: Call, history: History) -> str:
    """Return "" if no link can be stored."""
    assert call.new_link
    try:
        link = await call.new_link()
    except StoreError as error:
        log.error("sign_in_link_failed", source=call.source, reason=str(error))
        return ""
    ending = confirmation_text.new_ending(sign_in_text.LAST_STEP)
    parts = history.code_problem, sign_in_text.request(call.source, link), ending
    return "\n\n".join(filter(None, parts))


async def redeem_code(sources: Sequence[PersonalSource], caller: Caller, history: History) -> None:
    """Finish the sign-in whose code is in the latest message, before the tools are chosen."""
    code = history.current.code or sign_in_text.code_in(history.current.message)
    if not (code and (account := Account.of(caller))):
        return
    history.code_problem = sign_in_text.WRONG_CODE
    for source in sources:
        try:
            if await source.links.redeem(account, code):
                history.code_problem = ""
                return
        except SignInFailed:
            history.code_problem = sign_in_text.UNCHECKED_CODE
        except StoreError as error:
            log.warning("sign_in_failed", source=source.name, reason=str(error))
            history.code_problem = sign_in_text.UNCHECKED_CODE
