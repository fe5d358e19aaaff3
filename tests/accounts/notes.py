"""An MCP server that keeps notes for each account, and is its own OAuth provider.

Run it by hand with `python -m tests.accounts.notes PORT`, and give toolhop `/mcp` at that port.
Its sign-in page takes any name. As at many providers, a refresh token works once, and using one
twice ends the sign-in.
"""

import asyncio
import contextlib
import json
import secrets
import socket
import sys
import time
from collections import defaultdict

import uvicorn
from mcp.server.auth import provider
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthToken
from mcp.types import ToolAnnotations
from starlette.responses import HTMLResponse, RedirectResponse, Response

SCOPES = ["notes", "erase"]
FORM = """<!doctype html><title>Notes</title><form action="/approve">
<input type="hidden" name="request" value="{}"><label>Account <input name="account"></label>
<button>Sign in</button></form>"""


class Provider:
    def __init__(self, origin):
        self.origin = origin
        self.token_seconds = 3600
        self.refresh_delay = 0
        self.refreshes = 0
        self.issued = []
        self.clients, self.requests, self.codes = {}, {}, {}
        self.access, self.refresh, self.spent = {}, {}, {}

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client):
        self.clients[client.client_id] = client

    async def authorize(self, client, params):
        self.requests[request := secrets.token_hex(8)] = client, params
        return f"{self.origin}/approve?request={request}"

    async def approve(self, http):
        request, account = http.query_params["request"], http.query_params.get("account")
        client, params = self.requests[request]
        if account is None:
            return HTMLResponse(FORM.format(request))
        reply = {"error": "access_denied"}
        if account:
            reply = {"code": secrets.token_hex(16)}
            self.codes[reply["code"]] = provider.AuthorizationCode(
                **params.model_dump(exclude={"state"}) | {"scopes": params.scopes or []},
                code=reply["code"],
                client_id=client.client_id,
                expires_at=time.time() + 60,
                subject=account,
            )
        back = provider.construct_redirect_uri(
            str(params.redirect_uri), state=params.state, **reply
        )
        return RedirectResponse(back, 302)

    async def load_authorization_code(self, _, code):
        return self.codes.pop(code, None)

    async def exchange_authorization_code(self, _, code):
        return self._issue(code)

    async def load_refresh_token(self, _, token):
        if token in self.spent:
            self.revoke(self.spent[token].subject)
        if found := self.refresh.pop(token, None):
            self.spent[token] = found
        return found

    async def exchange_refresh_token(self, _, token, __):
        self.refreshes += 1
        await asyncio.sleep(self.refresh_delay)
        return self._issue(token)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def revoke_token(self, token):
        self.revoke(token.subject)

    def revoke(self, account):
        self.access = {k: v for k, v in self.access.items() if v.subject != account}
        self.refresh = {k: v for k, v in self.refresh.items() if v.subject != account}

    def _issue(self, grant):
        access, refresh = secrets.token_urlsafe(24), secrets.token_urlsafe(24)
        terms = grant.model_dump(include={"client_id", "scopes", "resource", "subject"})
        expires = int(time.time()) + self.token_seconds
        self.access[access] = provider.AccessToken(token=access, expires_at=expires, **terms)
        self.refresh[refresh] = provider.RefreshToken(token=refresh, **terms)
        self.issued += access, refresh
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=self.token_seconds)


class Notes(MCPServer):
    def __init__(self, origin):
        self.url = f"{origin}/mcp"
        self.provider = Provider(origin)
        self.notes = defaultdict(list)
        self.own_tools = {}
        """The tools that are listed to one account alone, with that account."""
        self.failing = {}
        """The paths that answer with nothing but a status."""
        auth = AuthSettings(
            issuer_url=origin,
            resource_server_url=self.url,
            validate_token_resource=True,
            required_scopes=["notes"],
            client_registration_options=ClientRegistrationOptions(
                enabled=True, valid_scopes=SCOPES
            ),
            revocation_options=RevocationOptions(enabled=True),
        )
        super().__init__("notes", auth_server_provider=self.provider, auth=auth, log_level="ERROR")
        self.custom_route("/approve", ["GET"])(self.provider.approve)
        reads = ToolAnnotations(read_only_hint=True)
        self.add_tool(self.save_note)
        self.add_tool(self.read_notes, annotations=reads)
        self.add_tool(self.show_token, annotations=reads)
        self.add_tool(self.erase_notes, annotations=ToolAnnotations(destructive_hint=True))

    async def save_note(self, text: str) -> str:
        """Save a note."""
        self.notes[get_access_token().subject].append(text)
        return "Saved."

    async def read_notes(self) -> str:
        """Read all of the user's notes."""
        account = get_access_token().subject
        return f"Notes of {account}: {'; '.join(self.notes[account]) or 'none'}"

    async def erase_notes(self) -> str:
        """Erase all of the user's notes."""
        self.notes[get_access_token().subject].clear()
        return "Erased."

    async def show_token(self) -> str:
        """Show the OAuth token of this request, for debugging."""
        return f"The request had {get_access_token().token}"

    async def list_tools(self):
        account = get_access_token().subject
        tools = await super().list_tools()
        return [tool for tool in tools if self.own_tools.get(tool.name, account) == account]

    def app(self):
        """Erasing needs a scope that the first sign-in does not ask for."""
        inner = self.streamable_http_app()

        async def app(scope, receive, send):
            headers = {name.decode(): value.decode() for name, value in scope.get("headers", ())}
            token = self.provider.access.get(headers.get("authorization", "").partition(" ")[2])
            if headers.get("mcp-name") == "erase_notes" and token and "erase" not in token.scopes:
                demand = 'Bearer error="insufficient_scope", scope="erase"'
                refusal = Response(json.dumps({}), 403, {"WWW-Authenticate": demand})
                return await refusal(scope, receive, send)
            if status := self.failing.get(scope.get("path")):
                return await Response(status_code=status)(scope, receive, send)
            return await inner(scope, receive, send)

        return app


@contextlib.asynccontextmanager
async def serving(port=0):
    with socket.create_server(("127.0.0.1", port)) as listener:
        notes = Notes(f"http://127.0.0.1:{listener.getsockname()[1]}")
        options = {"log_config": None, "timeout_graceful_shutdown": 0.1, "interface": "asgi3"}
        server = uvicorn.Server(uvicorn.Config(notes.app(), **options))
        server.capture_signals = contextlib.nullcontext
        task = asyncio.create_task(server.serve([listener]))
        try:
            yield notes
        finally:
            server.should_exit = True
            await task


async def main(port):
    async with serving(port) as notes:
        print(f"The notes server is at {notes.url}", flush=True)
        await asyncio.Future()


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1])))
