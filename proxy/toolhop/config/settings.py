"""Every setting. Each field's docstring is its entry in the configuration reference."""

import time
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args, get_origin
from urllib.parse import urlsplit

import platformdirs
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PrivateAttr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from toolhop.config import other_clients
from toolhop.config.placeholders import fields_in
from toolhop.config.values import (
    Amount,
    BearerToken,
    Count,
    HostName,
    ListOf,
    Location,
    Moment,
    Names,
    Number,
    Origin,
    PublicUrl,
    Rate,
    StoreLocation,
    Text,
    ToolItem,
    ToolName,
    Url,
    Whole,
)
from toolhop.json_data import Json

DEFAULT_UPSTREAMS = ("http://localhost:8080/v1", "http://localhost:9931/v1")
"""Where llama-server listens by default: its older builds, and its newer ones."""

_NOT_SAMPLING = {
    *("model", "messages", "stream", "stream_options", "n", "n_cmpl", "user", "id_slot"),
    *("tools", "tool_choice", "parallel_tool_calls", "logprobs", "n_probs"),
    *("response_format", "json_schema", "grammar"),
}
"""Request fields that toolhop acts on itself, so that a default for the upstream would break it."""


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
        defer_build=True,
        allow_inf_nan=False,
        hide_input_in_errors=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _blank_means_default(cls, value: object) -> object:
        """Use the default for a setting with no value, as when its entries are commented out."""
        if isinstance(value, dict):
            known = {field.alias or name for name, field in cls.model_fields.items()}
            return {k: v for k, v in value.items() if v is not None or k not in known}
        return {} if value is None else value


class UpstreamConfig(Section):
    url: Url
    """The server's base URL. With no path, `/v1` is added."""
    api_key: str = Field(default="", repr=False)
    """Sent as the bearer token."""
    context_tokens: Count | None = None
    """The context size, for servers that do not tell it. Otherwise 8,192 is assumed."""
    slots: Count | None = None
    """Requests that it is sent at once, while the rest take turns. llama-server tells its own."""

    @model_validator(mode="before")
    @classmethod
    def _from_url(cls, value: object) -> object:
        return {"url": value} if isinstance(value, str) else value

    @field_validator("url")
    @classmethod
    def _with_path(cls, url: str) -> str:
        url = url.rstrip("/")
        return url if urlsplit(url).path else f"{url}/v1"


class OAuthConfig(Section):
    client_id: str
    """The client's name at the authorization server."""
    client_secret: str | None = Field(default=None, repr=False)
    """Its secret. With `login`, a public client has none."""
    issuer: Url
    """The authorization server. The secret goes to no other."""
    scopes: Names = ()
    """The scopes to ask for."""


class McpServerConfig(Section):
    command: str | None = None
    """The program to start, for a stdio server."""
    args: tuple[Text, ...] = ()
    """Its arguments."""
    env: dict[str, Text] = {}
    """Its environment, beside `PATH`, `HOME` and the like."""
    cwd: Location = Field(default=".", validate_default=True)
    """Its working folder."""
    url: Url | None = None
    """The address of a remote server."""
    type: Literal["stdio", "http", "sse"] | None = None
    """The transport. Left out, it follows from `command` or `url`."""
    headers: dict[str, Text] = {}
    """Sent with each request to `url`."""
    oauth: OAuthConfig | None = None
    """Client credentials for `url` or, with `login`, a client that is registered beforehand."""
    login: Literal["shared", "user"] | None = None
    """Sign in with a browser: once for all with `toolhop login`, or each person from their chat."""
    disabled: bool = False
    """Keep the entry, but do not use the server."""
    timeout: Amount | None = None
    """Time for one call, in seconds or milliseconds, as other clients write it."""
    auto_approve: Names | None = Field(default=None, alias="autoApprove")
    """Tools that run unasked although the server marks them destructive. Also `alwaysAllow`."""
    disabled_tools: Names = Field(default=(), alias="disabledTools")
    """Tools that are not offered. Also `excludeTools`."""

    @property
    def shares_login(self) -> bool:
        """An entry with no credentials uses `toolhop login`'s too, once its server asks for any."""
        if self.login or not self.url:
            return self.login == "shared"
        return not (self.headers or self.oauth or urlsplit(self.url).username)

    @property
    def timeout_seconds(self) -> float | None:
        return self.timeout and other_clients.seconds(self.timeout, self.auto_approve is not None)

    @model_validator(mode="before")
    @classmethod
    def _from_other_clients(cls, value: object) -> object:
        return other_clients.translate(value) if isinstance(value, dict) else value

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either `command` or `url`.")
        if self.type and (self.type == "stdio") != bool(self.command):
            raise ValueError(f"type {self.type} needs `{'url' if self.command else 'command'}`.")
        return self

    @model_validator(mode="after")
    def _one_credential(self) -> Self:
        if self.login and self.command:
            raise ValueError("`login` needs `url`.")
        if self.login and "authorization" in map(str.lower, self.headers):
            raise ValueError("give either `login` or an Authorization header.")
        if self.login == "user" and any(fields_in(value) for _, value in self):
            raise ValueError("with `login: user`, the sign-in says who asks. Remove ${caller:…}.")
        if self.oauth and not (self.login or self.oauth.client_secret):
            raise ValueError("`oauth` needs a `client_secret`, or else `login`.")
        return self


class OpenApiConfig(Section):
    spec: Location
    """The OpenAPI 3 or Swagger 2 document: a file or URL, JSON or YAML."""
    url: Url | None = None
    """The service's base URL. Left out, it is the document's first server, which for a fetched
    document must be at that document's own origin."""
    headers: dict[str, Text] = {}
    """Sent with each call, such as `Authorization`."""
    operations: Names = ()
    """Operations to offer beside the read-only ones: ids, tool names or globs."""
    slashes: Names = ()
    """Path parameters that may have slashes, beside those that the document shows to be paths."""


class OverrideConfig(Section):
    disabled: bool | None = None
    """Do not offer or run the tool."""
    name: ToolName | None = None
    """A new name. Lists in the config match both the old name and the new one."""
    description: str | None = None
    """What the model is told about the tool."""
    arguments: Json = Field(default={}, repr=False)
    """Fixed values, in each tool that has the parameter. No caller sees or sets them."""
    timeout: Amount | None = None
    """Seconds for one call."""
    read_only: bool | None = None
    """Whether the tool changes nothing, so that a call may be repeated or cut short."""
    confirm: bool | None = None
    """Whether the user is asked before each call. The top-level `confirm` wins over `false`."""


class SamplingConfig(Section):
    model_config = ConfigDict(extra="allow")

    temperature: Number | None = None
    """How random the choice of each token is."""
    top_p: Number | None = None
    """Choose among the likeliest tokens that add up to this probability."""
    top_k: Whole | None = None
    """Choose among this many tokens."""
    min_p: Number | None = None
    """Leave out tokens that are less likely than this share of the likeliest."""
    max_tokens: Count | None = None
    """Tokens in one answer, all rounds included."""

    @model_validator(mode="after")
    def _only_sampling(self) -> Self:
        for name in self.model_extra or ():
            if name in _NOT_SAMPLING:
                raise ValueError(f"`{name}` is for the client to set.")
            if name in ("max_completion_tokens", "max_output_tokens", "n_predict"):
                raise ValueError(f"write `{name}` as `max_tokens`.")
        return self


class ModelConfig(Section):
    model: str | None = None
    """The upstream's name for the model. Left out, it is the entry's own name."""
    tools: Names | None = None
    """Tool names, source names or globs. Left out, all."""
    system: str = ""
    """Text put before the client's system message."""
    sampling: SamplingConfig | None = None
    """Request fields for clients that leave them out. Any that the upstream knows may be given."""


class KeyConfig(Section):
    key: BearerToken = Field(min_length=1, repr=False)
    """The secret that the client sends."""
    tools: Names | None = None
    """Tool names, source names or globs. Left out, all."""
    models: Names | None = None
    """Model names or globs. Left out, all."""
    rate: Rate | None = None
    """Requests per second, minute, hour or day, such as `60/minute`."""
    concurrent: Count | None = None
    """Requests in progress at once."""
    daily_tokens: Count | None = None
    """Prompt and completion tokens, of all rounds, per UTC day."""
    expires: Moment | None = None
    """When the key stops working: the start of a day such as `2030-01-31`, or a time, in UTC."""
    admin: bool = False
    """May see everyone's activity and the metrics."""
    settings: dict[str, Json] = Field(default={}, repr=False)
    """This key's own settings per source. For MCP and OpenAPI sources: `headers` or `env`."""
    forwards_users: bool = False
    """Believe this client when its headers name the person. Limits then hold for each person."""
    user_token_secret: str = Field(default="", repr=False)
    """Open WebUI's `FORWARD_USER_INFO_HEADER_JWT_SECRET`. With it, only a token that is signed
    with it can name a person."""

    @property
    def has_expired(self) -> bool:
        return self.expires is not None and self.expires.timestamp() <= time.time()

    @model_validator(mode="after")
    def _secret_needs_forwarding(self) -> Self:
        if self.user_token_secret and not self.forwards_users:
            raise ValueError("`user_token_secret` needs `forwards_users: true`.")
        return self


class GroupConfig(Section):
    members: Names = ()
    """Key names, or people's ids or e-mail addresses. Where a name could be several people, write
    `key:NAME`, `oidc:ID`, or a forwarding key's name, a colon and the id."""
    tools: Names = ()
    """Tool names, source names or globs. A tool that any group lists is for those groups only."""
    settings: dict[str, Json] = Field(default={}, repr=False)
    """The members' settings per source. For MCP and OpenAPI sources: `headers` or `env`."""
    rate: Rate | None = None
    """Each member's requests per second, minute, hour or day, such as `60/minute`."""
    concurrent: Count | None = None
    """Each member's requests in progress at once."""
    daily_tokens: Count | None = None
    """Each member's prompt and completion tokens per UTC day."""


class OidcConfig(Section):
    issuer: Url
    """The identity provider, exactly as its tokens name it in `iss`."""
    audience: Names = Field(min_length=1)
    """What a token's `aud` must hold, or several values of which it must hold one."""
    groups_claim: str = "groups"
    """The claim that lists a person's groups. Dots lead into it, as in `realm_access.roles`."""


class Limits(Section):
    rounds: Count = 10
    """Tool rounds in one answer, after which the model is asked to answer."""
    calls: Count = 64
    """Calls in one round, and calls that one tool may make to others."""
    tool_seconds: Amount = 60
    """Time for one tool call."""
    hook_seconds: Amount = 10
    """Time for one hook. Past it, the call or the turn is stopped."""
    answer_seconds: Amount = 3600
    """Time for one answer, with its upload and all rounds."""
    heartbeat_seconds: Amount = 15
    """Silence in a stream after which an empty chunk is sent."""
    stall_seconds: Amount = 60
    """Time after which a client that has stopped reading its stream is disconnected."""
    queue: Count = 1024
    """Requests that wait for one model's slots in one process. More get a 429."""
    request_mb: Amount = 64
    """Size of a request's body."""
    bodies_mb: Amount = 96
    """Size of all the large bodies that one process holds at once. More wait for room."""
    tool_tokens: Whole = Field(default=3000, ge=0)
    """Prompt tokens for tool definitions. Past it, a chat is shown only the tools that it needs."""
    requests: Count = 2048
    """Requests in progress in one process, of which no key gets all. More get a 503."""
    shutdown_seconds: Amount = 30
    """Time that answers in progress get to finish after SIGTERM."""


class MemoryConfig(Section):
    enabled: bool = True
    """Restore hidden rounds on later turns. `memory: false` is short for turning this off."""
    days: Amount = 30
    """How long hidden rounds and stored responses are kept."""
    max_mb: Amount = 512
    """Their size in the store. Past it, the oldest of whoever holds most go."""

    @model_validator(mode="before")
    @classmethod
    def _from_switch(cls, value: object) -> object:
        return {"enabled": value} if isinstance(value, bool | str) else value


class FilesConfig(Section):
    days: Amount = 30
    """How long the link to a tool's file works. Under `memory: false`, it is an hour at most."""
    max_mb: Amount = 512
    """The files' size in the store. Past it, the oldest of whoever holds most go."""


class AuditConfig(Section):
    days: Amount = 90
    """How long the record of tool calls, and the totals of usage, are kept."""
    max_mb: Amount = 256
    """Its size in the store. Past it, the oldest of the key that holds most go."""


TraceLevel = Literal["calls", "full", "off"]


class Config(Section):
    host: HostName = Field(default="127.0.0.1", min_length=1)
    """The address to listen on. Any but loopback needs keys, or `--open`."""
    port: Whole = Field(default=8081, ge=0, le=65535)
    """The port to listen on."""
    workers: Whole = Field(default=1, ge=1, le=256)
    """Processes that share the port. Each starts its own MCP servers."""
    upstream: ListOf[UpstreamConfig] = Field(
        default_factory=lambda: DEFAULT_UPSTREAMS[0], validate_default=True, min_length=1
    )
    """The model server: a URL, a mapping, or a list of either. Left out, toolhop looks for one on
    ports 8080 and 9931 of this machine."""
    tools: ListOf[ToolItem] = ("clock", "weather", "python")
    """Built-in sources or tools, Python files and folders, and installed modules."""
    settings: dict[str, Json] = Field(default={}, repr=False)
    """Settings per source. A tool reads its own through `Context`."""
    mcp_servers: dict[str, McpServerConfig] = Field(default={}, alias="mcpServers")
    """MCP servers by name."""
    openapi: dict[str, OpenApiConfig] = {}
    """OpenAPI services by name."""
    overrides: dict[str, OverrideConfig] = {}
    """Changes to tools, by tool name, source name or glob. A later entry wins."""
    hooks: ListOf[Location] = ()
    """Python files with `before_call`, `after_call` or `before_turn`. They run in this order."""
    models: dict[str, ModelConfig] = {}
    """Model names with tools and system text of their own. Any other name gets every tool."""
    keys: dict[str, KeyConfig] = {}
    """Keys by name. With any key, here or from `toolhop keys add`, requests need one."""
    oidc: OidcConfig | None = None
    """An identity provider whose tokens work in place of a key. With it, requests need either."""
    groups: dict[str, GroupConfig] = {}
    """Groups of people by name, with tools, settings and limits of their own."""
    confirm: Names = ()
    """Tools that run only after the user's yes."""
    unattended: Names = ()
    """Tools that need confirmation in a chat, but may run without it on `/mcp` and `/tools`."""
    pinned: Names = ()
    """Tools that stay in every prompt when the rest are chosen for each chat."""
    origins: ListOf[Origin] = ()
    """Web pages that may call toolhop."""
    hosts: ListOf[HostName] = ()
    """Exact host names accepted without keys, beside loopback and `host.docker.internal`."""
    public_url: PublicUrl | None = None
    """The address at which browsers reach toolhop, for its links. Left out, it is the address
    that the request came to."""
    store: StoreLocation = Field(
        default_factory=lambda: str(platformdirs.user_state_path("toolhop") / "toolhop.db"),
        repr=False,
    )
    """A SQLite file or a `redis://` URL. Left out, a file in the user's state folder."""
    encryption_key: str | None = Field(default=None, min_length=32, repr=False)
    """Random text under which sign-ins are stored. Replicas need the same one. Left out, toolhop
    makes one and keeps it in a file on this machine."""
    preamble: Literal["auto", "show", "hide"] = "auto"
    """What happens to streamed text that may turn out to precede a tool call."""
    warm_up: bool = True
    """Have an idle llama-server read the tools' definitions before a new chat needs them."""
    move_time: bool = True
    """Move a changing time in a client's system text to after the tools, so that llama-server
    need not read them again each minute."""
    reasoning: Literal["show", "hide"] = "show"
    """Whether the model's reasoning reaches the client."""
    activity: Literal["none", "reasoning"] = "none"
    """`reasoning` shows tool activity as thinking text, in any UI."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    """The least important lines to log."""
    memory: MemoryConfig = Field(default_factory=MemoryConfig)
    """What is kept of hidden rounds."""
    files: FilesConfig = Field(default_factory=FilesConfig)
    """What is kept of the files that tools make for users."""
    audit: AuditConfig = Field(default_factory=AuditConfig)
    """What is kept of who called which tool."""
    traces: Annotated[TraceLevel, BeforeValidator(lambda v: "off" if v is False else v)] = "calls"
    """What a request's trace holds beside times and tokens. `calls` is the tools on offer and each
    call's arguments and result. `full` adds prompts and answers."""
    limits: Limits = Field(default_factory=Limits)
    """Bounds on time, size and count."""

    _secret_files: dict[Path, str] = PrivateAttr()

    def model_post_init(self, context: Any) -> None:
        self._secret_files = (context or {}).get("secret_files", {})

    @property
    def upstream_candidates(self) -> tuple[str, ...]:
        """Where to look for the model server, if none is set."""
        return () if "upstream" in self.model_fields_set else DEFAULT_UPSTREAMS

    @property
    def trace_level(self) -> TraceLevel:
        """Whoever turns memory off wants no results stored, unless they ask for full traces."""
        return "off" if self.traces == "calls" and not self.memory.enabled else self.traces

    @property
    def secret_files(self) -> dict[Path, str]:
        """The text of each file that a `${file:PATH}` names."""
        return self._secret_files

    @model_validator(mode="after")
    def _can_send_links(self) -> Self:
        for name, server in self.mcp_servers.items():
            if server.login == "user" and not (self.public_url or server.disabled):
                raise ValueError(
                    f"{name} has `login: user`, which needs `public_url`: the address at which "
                    "people's browsers reach toolhop."
                )
        return self

    @field_validator("keys")
    @classmethod
    def _one_name_per_secret(cls, keys: dict[str, KeyConfig]) -> dict[str, KeyConfig]:
        names: dict[str, str] = {}
        for name, entry in keys.items():
            if (first := names.setdefault(entry.key, name)) != name:
                raise ValueError(f"{first} and {name} have the same secret. Give each its own.")
        return keys

    @field_validator("oidc")
    @classmethod
    def _no_key_called_oidc(cls, oidc: OidcConfig | None, info: ValidationInfo) -> object:
        if oidc and "oidc" in info.data.get("keys", ()):
            raise ValueError(
                'its people are recorded under "oidc", so rename the key of that name.'
            )
        return oidc


def section_in(annotation: Any) -> type[BaseModel] | None:
    """The section that a setting holds: alone, in a list or in a mapping by name."""
    if get_origin(annotation) is None and isinstance(annotation, type):
        return annotation if issubclass(annotation, BaseModel) else None
    return next(filter(None, map(section_in, get_args(annotation))), None)
