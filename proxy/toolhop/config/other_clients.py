"""Reads an MCP server's entry as its README writes it for other MCP clients."""

import re

from toolhop.json_data import Json

_RENAMED = {
    "transport": "type",
    "transportType": "type",
    "serverUrl": "url",
    "httpUrl": "url",
    "environment": "env",
    "http_headers": "headers",
}
_SAME_LISTS = {
    "alwaysAllow": "autoApprove",
    "excludeTools": "disabledTools",
    "disabled_tools": "disabledTools",
}
_IGNORED = {
    *("description", "name", "trust"),
    "alwaysLoad",  # Claude Code
    "watchPaths",  # Roo Code
    *("dev", "gallery", "version"),  # VS Code
    *("source", "remote"),  # Zed
    *("connectionTimeout", "faviconUrl"),  # Continue
    *("startup_timeout_sec", "startup_timeout_ms", "required"),  # Codex
}
_DROPPED_IF_OFF = ("oauth", "requestOptions", "sandboxEnabled", "settings")
_TOOL_FILTERS = ("tools", "includeTools", "enabled_tools")
_SIGN_IN_FIELDS = {"enabled", "clientId", "callbackPort", "authServerMetadataUrl"}
MAX_SECONDS = 3600

_SEND_A_TOKEN = 'write headers: {Authorization: "Bearer ${NAME}"}.'
_SIGN_IN_ADVICE = (
    "to sign in with a browser, write `login: shared` in its place, and run `toolhop login`. For a "
    'client that is registered beforehand, add oauth: {client_id: "…", issuer: "…"}.'
)
ADVICE = {
    "envFile": 'toolhop reads no such file. List each variable under `env`, as NAME: "${NAME}".',
    "env_vars": 'list each variable under `env`, as NAME: "${NAME}".',
    "env_http_headers": 'list each header under `headers`, as Header: "${NAME}".',
    "bearer_token_env_var": _SEND_A_TOKEN,
    **dict.fromkeys(("apiKey", "authProviderType", "headersHelper"), _SEND_A_TOKEN),
    "auth": _SIGN_IN_ADVICE,
    "tool_timeout_sec": "write `timeout`.",
    "requestOptions": "toolhop reads only its `headers`. For a proxy or a certificate, set "
    "HTTPS_PROXY or SSL_CERT_FILE.",
    "sandboxEnabled": "toolhop does not sandbox a server. Remove this, and have `command` start "
    "the server in a container.",
    "settings": "toolhop cannot run a Zed extension. Write the server's `command`, `args` and "
    "`env`, as its README gives them.",
    **dict.fromkeys(
        _TOOL_FILTERS,
        "tools are not chosen here. Remove this, and list the others under `disabledTools`, or "
        "the allowed ones, as SERVER_TOOL, in `tools` under `keys` or `models`.",
    ),
}
"""What to write instead of the fields that cannot be translated."""


def translate(written: Json) -> Json:
    """Rename or drop other clients' fields. Any that cannot be dropped safely fail validation."""
    entry = {_RENAMED.get(key, key): item for key, item in written.items() if key not in _IGNORED}
    _flatten(entry)
    if re.fullmatch("streamable[-_]?http", str(entry.get("type")), re.IGNORECASE):
        entry["type"] = "http"
    elif entry.get("type") == "local":
        entry["type"] = "stdio"
    elif entry.get("type") == "remote":  # OpenCode tries both transports.
        del entry["type"]
    for name in _DROPPED_IF_OFF:
        if entry.get(name) in (False, {}, {"enabled": False}):
            del entry[name]
    if isinstance(oauth := entry.get("oauth"), dict) and oauth.keys() & _SIGN_IN_FIELDS:
        raise ValueError(_SIGN_IN_ADVICE)
    if isinstance(entry.get("enabled"), bool) and not entry.pop("enabled"):
        entry["disabled"] = True
    if isinstance(env := entry.get("env"), dict):
        entry["env"] = {name: text for name, text in env.items() if text is not None}
    for name in _TOOL_FILTERS:
        if entry.get(name) in (["*"], "*"):
            del entry[name]
    for other, name in _SAME_LISTS.items():
        if lists := [
            _as_list(v) for key in (name, other) if (v := entry.pop(key, None)) is not None
        ]:
            entry[name] = [item for each in lists for item in each]
    if entry.get("timeout") in (0, "0"):  # Written for no limit of its own.
        del entry["timeout"]
    return entry


def _flatten(entry: Json) -> None:
    """Move up the fields that some clients nest in others."""
    match entry:
        case {"type": dict(transport)} if transport.keys() & entry.keys() == {"type"}:
            entry |= transport  # It was written under `transport`.
        case {"command": [program, *args]} if "args" not in entry:
            entry |= {"command": program, "args": args}
        case {"command": {"path": program, **rest}} if not rest.keys() & entry.keys():
            entry.update({str(name): item for name, item in rest.items()}, command=program)
        case {"requestOptions": {"headers": headers, **rest}} if "headers" not in entry:
            entry |= {"headers": headers, "requestOptions": rest}


def seconds(timeout: float, has_approval_list: bool) -> float:
    """Tell a pasted timeout's unit from its size.

    Cline and Roo Code, which have `autoApprove` and `alwaysAllow`, count seconds, up to an hour.
    Gemini CLI counts milliseconds.
    """
    is_milliseconds = timeout > MAX_SECONDS or not (timeout % 1000 or has_approval_list)
    return timeout / 1000 if is_milliseconds else timeout


def _as_list(value: object) -> list[object]:
    if isinstance(value, bool):  # Some READMEs write `true` for all tools.
        return ["*"] if value else []
    return list(value) if isinstance(value, list | tuple) else [value]
