"""Gives each `${caller:…}` its value for one call, or refuses the call.

A value must stay one plain word in a header, a path, a URL or a command. Any other character is
written as `~` and its bytes in hex. Unlike `%2F`, that is something no server turns back into `/`.
"""

import re
from collections.abc import Awaitable, Callable
from functools import partial

from toolhop.caller import Caller
from toolhop.catalog.arguments import mend_values, misreadings
from toolhop.catalog.call import Call, Handler, Outcome
from toolhop.catalog.tool import Refused
from toolhop.config import Config
from toolhop.config.placeholders import fields_in, fill
from toolhop.json_data import Json

NO_GROUPS = "_none"

UserName = Callable[[Caller], Awaitable[str]]

# Punctuation is escaped at the start, so no value is an option, a hidden file or `_nobody`.
_NOT_IN_WORD = re.compile(r"[^\w.@+-]|^[_.@+-]|\.(?![^\W_])", re.ASCII)
_NOT_IN_NAME = re.compile(r"[^\w.@+ -]|^[_.@+ -]|\.(?![^\W_]| )| $")
_NOT_IN_HEADER = re.compile(r"[^\x00-\x7f]")


class CallerPlaceholders:
    """The middleware that works out the values. It holds which fields each source's entry has."""

    def __init__(self, config: Config, user_name: UserName | None) -> None:
        self._user_name = user_name
        entries = {**config.mcp_servers, **config.openapi}
        self._fields = {name: fields_in(dict(entry)) for name, entry in entries.items()}

    async def __call__(self, call: Call, proceed: Handler) -> Outcome:
        caller = call.scope.caller
        own = caller.rights.settings.get(call.source)
        fields = fields_in([own, call.tool.fixed]).union(self._fields.get(call.source, ()))
        if fields:
            await self.work_out(call, fields)
            _refuse_coercion(call)
        if fields or own is not None:
            call.note_caller_dependence()
        return await proceed(call)

    async def work_out(self, call: Call, fields: set[str]) -> None:
        caller, user = call.scope.caller, ""
        if "user" in fields and caller.verified and self._user_name:
            user = await self._user_name(caller)
        call.placeholders = {field: _value(call, field, user) for field in sorted(fields)}


def plain_word(text: str) -> str:
    """Escape a text. Different texts stay different."""
    return _NOT_IN_WORD.sub(_escaped, text)


def filled(call: Call, settings: Json) -> Json:
    if not call.placeholders:
        return settings
    text_for = partial(_text_for, call)
    return {name: fill(value, text_for(name)) for name, value in settings.items()}


def with_personal_arguments(call: Call, arguments: Json) -> Json:
    """Add the fixed arguments that name the caller. `Tool.validate` adds the other fixed ones."""
    if not call.placeholders:
        return arguments
    personal = {name: value for name, value in call.tool.fixed.items() if fields_in(value)}
    mended: Json = mend_values(filled(call, personal), call.tool.listed.parameters)
    return mended | arguments  # Only a hook can give a fixed one.


def _refuse_coercion(call: Call) -> None:
    """Validation would read the ids "007" and "7.0" as the number 7, which is someone else's."""
    personal = with_personal_arguments(call, {})
    if problems := [*misreadings([personal], [call.tool.listed.parameters], exact=True)]:
        raise Refused(f"Not run: the value that names the caller does not fit, as {problems[0]}.")


def _text_for(call: Call, setting: str) -> Callable[[str], str]:
    if setting == "headers":
        return lambda field: _NOT_IN_HEADER.sub(_escaped, call.placeholders[field])
    return call.placeholders.__getitem__


def _value(call: Call, field: str, user: str) -> str:
    caller = call.scope.caller
    if (person := caller.verified) is None:
        raise Refused(
            f"{call.name} acts for a particular person, and nobody has verified who is asking. "
            "It needs a personal key, a sign-in token, or a user named by a key with "
            "`forwards_users`. The call did not run."
        )
    values = {
        "user": user,
        "id": plain_word(person.id),
        "name": _NOT_IN_NAME.sub(_escaped, person.name or person.id),
        "email": plain_word(person.email),
        "groups": ",".join(map(plain_word, sorted(caller.groups))) or NO_GROUPS,
        "key": plain_word(caller.key),
    }
    if not values[field]:
        raise Refused(
            f"{call.name} needs ${{caller:{field}}}, and no verified {field} is known for the "
            "person who is asking. The call did not run."
        )
    return values[field]


def _escaped(found: re.Match[str]) -> str:
    return "".join(f"~{byte:02X}" for byte in found[0].encode(errors="surrogatepass"))
