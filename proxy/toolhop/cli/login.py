"""`toolhop login`."""

import asyncio
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from toolhop.cli.options import ConfigFile, configured
from toolhop.errors import SetupError
from toolhop.spelling import did_you_mean

if TYPE_CHECKING:
    from mcp.client.oauth import Challenge, UserAuth

    from toolhop.config import Config, McpServerConfig

DEFAULT_PORT = 8976
"""A provider at which toolhop is registered beforehand may insist on one exact address."""


def login(
    server: Annotated[str, typer.Argument(metavar="SERVER", help="Its name in `mcpServers`.")],
    file: ConfigFile = None,
    no_browser: Annotated[
        bool,
        typer.Option("--no-browser", help="Use another machine's browser, and paste the result."),
    ] = False,
    port: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            max=65535,
            help=f"Where the browser comes back to. Default: any, or {DEFAULT_PORT} with `oauth`.",
        ),
    ] = None,
    sign_out: Annotated[
        bool, typer.Option("--sign-out", help="Erase the tokens, and have them revoked.")
    ] = False,
) -> None:
    """Sign in to a remote MCP server, for all callers."""
    with configured(file) as config:
        entry = _entry(config, server)
        port = port or (DEFAULT_PORT if entry.oauth or no_browser else 0)
        print(asyncio.run(_run(config, server, port, no_browser, sign_out)))


def _entry(config: "Config", name: str) -> "McpServerConfig":
    if (entry := config.mcp_servers.get(name)) is None:
        hint = did_you_mean(name, config.mcp_servers)
        raise SetupError(f'`mcpServers` has no entry "{name}". {hint}'.strip())
    if entry.command:
        raise SetupError(f"{name} is a local program. Give it its credentials under `env`.")
    if entry.login == "user":
        raise SetupError(
            f"{name} has `login: user`, so each person signs in from their chat or on the page, "
            f"at {config.public_url}. For one login for all, write `login: shared`."
        )
    if not entry.shares_login:
        raise SetupError(f"{name} has `headers` or other credentials. Add `login: shared` to it.")
    return entry


async def _run(config: "Config", name: str, port: int, no_browser: bool, sign_out: bool) -> str:
    from mcp.client.oauth import OAuthError, PreRegistrationRequiredError, authorize_in_browser

    from toolhop.cli.components import open_configured_store
    from toolhop.sources.mcp.accounts.login import Login, explain
    from toolhop.store.encrypted import EncryptedStore

    async with open_configured_store(config) as store:
        encrypted = EncryptedStore(store, config.store, config.encryption_key)
        shared = Login(name, config.mcp_servers[name], encrypted, f"http://127.0.0.1:{port}")
        auth = shared.auth()
        try:
            if sign_out:
                return await _sign_out(auth, name)
            sign_in = _by_pasting if no_browser else authorize_in_browser
            await sign_in(auth, await shared.saved_challenge())
        except OAuthError as error:
            if isinstance(error, PreRegistrationRequiredError) and not port:
                path = error.redirect_uri.split("/", 3)[3]
                error.redirect_uri = f"http://127.0.0.1:{DEFAULT_PORT}/{path}"
            raise SetupError(f"The sign-in to {name} failed. {explain(error)}") from None
        await shared.save_challenge(None)
    return f"Signed in to {name}. Everyone who may use its tools now acts as this account."


async def _by_pasting(auth: "UserAuth", challenge: "Challenge | None") -> None:
    request = await auth.start_authorization(challenge, session_id="terminal")
    print(
        f"Open this address in any browser, and sign in:\n\n{request.url}\n\n"
        "The browser then fails to load a page at 127.0.0.1. Paste that page's address here:",
        file=sys.stderr,
    )
    pasted = sys.stdin.readline()  # Not in a thread, which Ctrl-C could not end.
    await auth.finish_authorization(_callback_in(pasted), session_id="terminal")


def _callback_in(pasted: str) -> str:
    """Browsers show an address without its scheme, and people put a long one in quotes."""
    address = pasted.strip().strip("\"'").removeprefix("http://")
    if address.startswith("127.0.0.1") and "?" in address:
        return f"http://{address}"
    raise SetupError(
        "That is not the address that the sign-in ends on. Run the command again, and paste the "
        "whole address, which begins with http://127.0.0.1."
    )


async def _sign_out(auth: "UserAuth", name: str) -> str:
    if await auth.get_tokens() is None:
        return f"Nobody was signed in to {name}."
    if await auth.delete_tokens():
        return f"Signed out of {name}, and its provider has revoked the tokens."
    return f"Signed out of {name}. To revoke the tokens too, use the provider's own settings."
