"""Who may come in. Without keys: programs on this machine, and no web page but the listed ones."""

import ipaddress
from typing import TYPE_CHECKING, NoReturn

from msgspec.structs import replace

from toolhop.auth.keyring import Keyring
from toolhop.auth.keys import digest
from toolhop.auth.people import Headers, NamedPeople, first_header
from toolhop.auth.policy import Policy, changed_sources
from toolhop.caller import OIDC, Caller, Person, Rights
from toolhop.config import Config, KeyConfig
from toolhop.errors import ApiError, BadRequest, BadSettings, SetupError, StoreUnavailable
from toolhop.telemetry.redaction import KEY_PREFIX

if TYPE_CHECKING:
    from toolhop.auth.oidc import IdentityProvider

LOCAL_NAMES = ("localhost", "host.docker.internal")
CHAT_HEADERS = ("X-Toolhop-Chat", "X-OpenWebUI-Chat-Id", "X-Conversation-Id", "X-Chat-Id")
MOST_NARROWED = 256
MOST_WILDCARDS = 32

_OWNER = KeyConfig.model_construct(key="", admin=True)
"""Without keys, whoever can connect is the owner."""
_PROVIDER = KeyConfig.model_construct(key="", forwards_users=True)
"""The identity provider vouches for people as a forwarding key does, and restricts nothing."""


class Access:
    """Works out each request's `Caller`, or refuses the request."""

    def __init__(
        self,
        config: Config,
        keyring: Keyring,
        open_access: bool,
        had_keys: bool = False,
        provider: "IdentityProvider | None" = None,
        saved: Config | None = None,
    ) -> None:
        """`saved` is a later config that cannot be applied, and whose groups hold as well."""
        self._provider = provider
        self._saved = saved
        self._config = config
        self._keyring = keyring
        self._origins = frozenset(config.origins)
        self._hosts = {*LOCAL_NAMES, "127.0.0.1", *(_host_name(host) for host in config.hosts)}
        self._keys = {digest(key.key): (name, key) for name, key in config.keys.items()}
        self._people = NamedPeople()
        self._names = {*config.keys, *([OIDC] if config.oidc else [])}
        self._policy: tuple[object, Policy] | None = None
        self._open = open_access
        self._local = _is_loopback(config.host)
        self._exposed = not (open_access or self._local)
        # No reload opens a server: even on loopback, it may stand behind a reverse proxy.
        self._locked = had_keys or bool(self._names)

    @property
    def keys_required(self) -> bool:
        return self._locked or self._exposed or bool(self._keyring.locked)

    @property
    def _cannot_tell(self) -> bool:
        """Whether a store that has not been read may hold keys, so that nobody can be let in.

        On loopback, a store that this machine has never seen with keys is taken to have none.
        """
        return self._keyring.locked is None and not (self._local and self._keyring.never_seen_keys)

    def problem(self) -> str | None:
        """Say why nobody could come in now."""
        if self._names or self._keyring.keys or not (self.keys_required or self._cannot_tell):
            return None
        if self._keyring.failing:
            return StoreUnavailable().message
        return "toolhop needs a key, and there is none. Add one, or run `toolhop keys unlock`."

    def check_address(self) -> None:
        """Refuse to start where nobody could come in. The keyring must have been read."""
        if self._exposed and not self._locked and self._keyring.locked is False:
            raise SetupError(
                f"Listening on {self._config.host} without keys would let anyone who can reach it "
                "run your tools. Add `keys` to the config, run `toolhop keys add`, or pass --open."
            )

    def check_groups(self) -> None:
        """Refuse members that name nobody, or several people. The keyring must have been read."""
        problems = [*self.policy.groups.problems(self._keyring.holders)]
        if problems and not self._keyring.failing:  # Otherwise they may be stored keys.
            raise BadSettings(problems)

    def allows_origin(self, origin: str) -> bool:
        return origin.lower() in self._origins

    def check_site(self, headers: Headers) -> None:
        """Keep web pages out: by `Origin`, and by `Host` for one whose name was rebound to us."""
        if self.keys_required:
            return
        host = headers.get("Host", "localhost")
        name = _host_name(host)
        if name not in self._hosts and not _is_loopback(name) and not (self._open and _ip(name)):
            message = f'The host name "{name}" is not allowed. Add it to `hosts` in the config.'
            raise ApiError(403, message, code="host_not_allowed")
        origin = headers.get("Origin")
        if (
            origin is not None
            and not self.allows_origin(origin)
            and origin.partition("://")[2] != host
        ):
            message = f'The page at "{origin}" is not allowed. Add it to `origins` in the config.'
            raise ApiError(403, message, code="origin_not_allowed")

    async def identify(self, headers: Headers) -> Caller:
        await self._keyring.renew()
        authorization = headers.get("Authorization")
        if authorization is None and (api_key := headers.get("X-Api-Key")):
            authorization = f"Bearer {api_key}"
        secret = authorization.rpartition(" ")[2] if authorization else ""
        credential = digest(secret) if authorization else ""
        person = None
        if not self.keys_required:
            if self._cannot_tell:
                raise StoreUnavailable
            self.check_site(headers)
            name, key = "", _OWNER
        elif found := self._find_key(credential):
            name, key = found
        elif self._provider and secret.count(".") == 2:
            name, key = OIDC, _PROVIDER
            person = await self._provider.person(secret, credential)
        else:
            self._refuse(secret)
        if key.forwards_users and not person:
            person, claimed = self._people.forwarded(headers, name, key), ""
        else:
            claimed = self._people.claimed(headers)
        user = person.id if person else claimed
        if name and not (user or key.forwards_users):  # A key that names people is a shared one.
            person = Person(name, "key")
        groups, rights = self.policy.apply(name, key, person)
        if (narrowed := _narrowing(headers.get("X-Toolhop-Tools"))) is not None:
            rights = replace(rights, tools=(*rights.tools, narrowed))
        if authorization and not name:
            rights = replace(rights, upstream_authorization=authorization)
        chat = first_header(headers, CHAT_HEADERS)
        return Caller(name, user, chat, credential, rights, person, groups).with_user(claimed)

    @property
    def policy(self) -> Policy:
        """Stored keys can be members of groups, so this is made anew when they change."""
        stored = self._keyring.keys
        if self._policy is None or self._policy[0] is not stored:
            self._policy = stored, Policy(self._config, dict(stored.values()), self._saved)
        return self._policy[1]

    async def current_rights(self, caller: Caller) -> tuple[tuple[str, ...], Rights]:
        """The groups and rights of a caller who came in earlier. A revoked key allows no tools."""
        await self._keyring.renew()
        person = caller.forwarded
        if person and person.vouched_by == OIDC:
            is_trusted = self._config.oidc and self._config.oidc.issuer == person.issuer
            found = (OIDC, _PROVIDER) if is_trusted else None
        else:
            found = self._find_key(caller.credential) if self.keys_required else ("", _OWNER)
        if not found or (person and not found[1].forwards_users):
            return (), Rights(tools=((),))
        groups, now = self.policy.apply(*found, person if found[0] == caller.key else None)
        changed = (groups or caller.groups) and changed_sources(
            caller.rights.settings, now.settings
        )
        return groups, replace(now, tools=(*now.tools, changed)) if changed else now

    def _find_key(self, credential: str) -> tuple[str, KeyConfig] | None:
        """Find a key that is in force, and note that it has been used."""
        found = self._known_key(credential)
        if found is None or (found[1].expires and found[1].has_expired):
            return None
        self._keyring.used.add(found[0])
        return found

    def _known_key(self, credential: str) -> tuple[str, KeyConfig] | None:
        stored = self._keyring.keys.get(credential)
        if stored and stored[0] in self._names:  # Two people must not share a name.
            stored = None
        return self._keys.get(credential) or stored

    def _refuse(self, secret: str) -> NoReturn:
        if expired := self._known_key(digest(secret)):
            message = (
                f"This key expired at {expired[1].expires:%Y-%m-%d %H:%M} UTC. Ask for a new one."
            )
            raise ApiError(401, message, code="key_expired", headers={"WWW-Authenticate": "Bearer"})
        if self._keyring.failing and secret.startswith(KEY_PREFIX):
            raise StoreUnavailable
        message = "Send a valid toolhop key, as in `Authorization: Bearer KEY`."
        if self._provider:
            message += " An access token from the identity provider works too, if it is a JWT."
        raise ApiError(401, message, code="invalid_api_key", headers={"WWW-Authenticate": "Bearer"})


def _narrowing(header: str | None) -> tuple[str, ...] | None:
    if header is None:
        return None
    # The list is compiled into a regex, which is then cached.
    if header.count(",") >= MOST_NARROWED or sum(map(header.count, "*?[")) > MOST_WILDCARDS:
        limits = f"{MOST_NARROWED} names with {MOST_WILDCARDS} wildcards"
        raise BadRequest(f"X-Toolhop-Tools takes at most {limits}.")
    return tuple(name for item in header.split(",") if (name := item.strip()) not in ("", "none"))


def _host_name(host: str) -> str:
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    return name.lower().removesuffix(".")


def _ip(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def _is_loopback(name: str) -> bool:
    address = _ip(name)
    return address.is_loopback if address else name == "localhost"
