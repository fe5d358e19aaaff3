"""The pages of a sign-in, which need no key: the link, the callback and a browser's accounts.

People behind a chat UI have no key for the web page. A cookie lets the browser in which they signed
in list and disconnect those sign-ins, and do nothing else.
"""

import hashlib
import re
import secrets
from html import escape

from aiohttp import web
from yarl import URL

from toolhop.catalog.accounts import BROWSER_SECONDS, PersonalSource, SignIn, SignInFailed
from toolhop.errors import StoreError, WrongEncryptionKey
from toolhop.server import page
from toolhop.server.context import Handler, RequestContext
from toolhop.server.middleware import Route
from toolhop.telemetry.logs import log

COOKIE = "toolhop_browser"
EXPIRED = "<p>This link has expired or has been used. Ask again in your chat for a new one.</p>"
TRY_AGAIN = (
    "<p>To try again, open the link again. If this keeps happening, tell whoever runs toolhop.</p>"
)
NO_ACCOUNTS = (
    "<p>No account is connected from this browser. Open this page in the browser that you signed "
    "in with, or revoke toolhop's access in that service's own settings.</p>"
)
PRIVATE = {"Cache-Control": "no-store", "Referrer-Policy": "no-referrer"}
_WITH_FORMS = {
    "Content-Security-Policy": page.HEADERS["Content-Security-Policy"].replace(
        "form-action 'none'", "form-action 'self'"
    ),
    "Referrer-Policy": "same-origin",  # With none, a form's `Origin` is null.
}


async def open_link(context: RequestContext) -> web.Response:
    token = context.http.query.get("link", "")
    for source in context.app.catalog.personal_sources:
        if url := await source.links.open(token):
            return web.Response(status=302, headers=context.headers | PRIVATE | {"Location": url})
    return _page(context, 404, "This link no longer works", EXPIRED)


async def callback(context: RequestContext) -> web.Response:
    http, cookie = context.http, _cookie(context)
    state, query = http.query.get("state", ""), http.rel_url.raw_query_string
    for source in context.app.catalog.personal_sources:
        if found := await source.links.finish(state, http.path, query, _browser(cookie)):
            account, code = found
            response = _page(context, 200, "One more step", _code(source, account.label, code))
            public = URL(context.app.config.public_url or "")
            response.set_cookie(
                COOKIE,
                cookie,
                max_age=BROWSER_SECONDS,
                path=f"{public.raw_path.rstrip('/')}/sign-in",
                secure=public.scheme == "https",
                httponly=True,
                samesite="Lax",
            )
            return response
    return _page(context, 404, "This link no longer works", EXPIRED)


async def listing(context: RequestContext, news: str = "") -> web.Response:
    cards = "".join(_card(*each) for each in await _sign_ins(context))
    body = f'{news}<div class="accounts">{cards or NO_ACCOUNTS}</div>'
    response = _page(context, 200, "Your accounts", body)
    response.headers.update(_WITH_FORMS)
    return response


async def disconnect(context: RequestContext) -> web.Response:
    """Another site cannot forge this request, since it does not know the sign-in's id."""
    news = ""
    for source, sign_in in await _sign_ins(context):
        if sign_in.id == context.http.query.get("disconnect"):
            revoked = await source.sign_out(sign_in.account)
            rest = "" if revoked else " To revoke toolhop's access too, use its own settings."
            news = f'<p role="status">Disconnected from {escape(source.name)}.{rest}</p>'
    return await listing(context, news)


async def _sign_ins(context: RequestContext) -> list[tuple[PersonalSource, SignIn]]:
    browser, sources = _browser(_cookie(context)), context.app.catalog.personal_sources
    return [(source, each) for source in sources for each in await source.made_in(browser)]


def _cookie(context: RequestContext) -> str:
    sent = context.http.cookies.get(COOKIE, "")
    return sent if re.fullmatch("[0-9a-f]{32}", sent) else secrets.token_hex(16)


def _browser(cookie: str) -> str:
    return hashlib.sha256(cookie.encode()).hexdigest()


def _code(source: PersonalSource, label: str, code: str) -> str:
    whose = f" as {escape(label)}" if label else ""
    return (
        f"<p>To connect your {escape(source.name)} account{whose}, enter this code where you got "
        f'the link.</p><p><code class="sign-in-code">{code}</code></p>'
        "<p>If someone else sent you the link, close this page. Whoever you give the code to "
        "could use your account.</p>"
        '<p>You can disconnect later, in this browser, at <a href="../accounts">Your accounts</a>.'
        "</p>"
    )


def _card(source: PersonalSource, sign_in: SignIn) -> str:
    name, label = escape(source.name), escape(sign_in.account.label)
    whose = f'<p class="muted">Used in the chats of {label}</p>' if label else ""
    return (
        f'<section class="card" aria-label="{name}"><header><h2>{name}</h2></header>{whose}'
        f'<form method="post" action="accounts?disconnect={sign_in.id}">'
        '<button class="button">Disconnect</button></form></section>'
    )


def _page(context: RequestContext, status: int, title: str, body: str) -> web.Response:
    root = "../" * (context.http.path.count("/") - 1)  # A reverse proxy may add a path.
    static = f"{root}static/{page.current_version()}"
    links = f'<link rel="icon" href="{static}/logo.svg">' + "".join(
        f'<link rel="stylesheet" href="{static}/styles/{name}.css">'
        for name in ("base", "accounts")
    )
    text = (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<title>{title} · toolhop</title>{links}<main class="sign-in-step"><h1>{title}</h1>'
        f"{body}</main></html>"
    )
    headers = context.headers | page.HEADERS | PRIVATE
    response = web.Response(text=text, status=status, content_type="text/html", headers=headers)
    # The pages under `origins` may call the API, but not read what a cookie gives.
    response.headers.popall("Access-Control-Allow-Origin", None)
    return response


def _route(method: str, path: str, handler: Handler) -> Route:
    async def handle(context: RequestContext) -> web.StreamResponse:
        try:
            return await handler(context)
        except (SignInFailed, WrongEncryptionKey) as error:
            body = f"<p>{escape(str(error))}</p>{TRY_AGAIN}"
            return _page(context, 400, "The sign-in failed", body)
        except StoreError as error:  # Its message is not for the public: it may name a path.
            log.warning("sign_in_failed", reason=str(error))
            body = f"<p>toolhop cannot reach its store.</p>{TRY_AGAIN}"
            return _page(context, 503, "The sign-in failed", body)

    return Route(method, path, handle, public=True)


ROUTES = [
    _route("GET", "/sign-in", open_link),
    _route("GET", "/sign-in/callback/{issuer}", callback),
    _route("GET", "/sign-in/accounts", listing),
    _route("POST", "/sign-in/accounts", disconnect),
]
