"""A conversation with a running toolhop, over its public API."""

import json
import uuid
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import Literal

import httpx

from toolhop.cli.output import printable, without_credentials
from toolhop.errors import SetupError, UpstreamError
from toolhop.json_data import Json
from toolhop.upstream.sse import EventDecoder

Kind = Literal["analysis", "tool call", "progress", "tool response", "final", "sources", "notice"]
Fragment = tuple[Kind, str]
"""Some text of a streamed reply, and the section that it is shown under."""


class ChatError(SetupError):
    """A question went unanswered. The conversation is as it was before."""


class Chat:
    """Holds the messages so far, and sends them with each new question."""

    def __init__(self, url: str, *, key: str = "", model: str = "", system: str = "") -> None:
        """With no model named, the first one that toolhop lists is used."""
        if not (key.isascii() and key.isprintable()):
            raise SetupError("The key may hold printable ASCII characters only.")
        self._http = httpx.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {key.strip()}"} if key.strip() else {},
            timeout=httpx.Timeout(None, connect=10),  # toolhop has its own limits on an answer.
            trust_env=url.startswith("https:"),  # HTTP_PROXY must not capture a local server.
        )
        self.url = without_credentials(url)
        self._system = system
        self.restart()
        self.model = model or self._first_model()

    def restart(self) -> None:
        self._messages = [{"role": "system", "content": self._system}] if self._system else []
        # Keeps this conversation's remembered tool results apart from any other's.
        self._id = f"chat-{uuid.uuid4().hex}"

    def ask(self, question: str) -> Generator[Fragment, None, None]:
        """Stream the reply. If the user stops it, the text so far stays in the history."""
        asked = [*self._messages, {"role": "user", "content": question}]
        answer: list[str] = []
        try:
            for kind, text in self._stream(asked):
                if kind == "final":
                    answer.append(text)
                yield kind, text
        except ChatError:
            answer.clear()
            raise
        finally:
            if answer:
                self._messages = [*asked, {"role": "assistant", "content": "".join(answer)}]

    def _stream(self, messages: list[dict[str, str]]) -> Iterator[Fragment]:
        body = {"model": self.model, "messages": messages, "stream": True}
        with self._request("POST", "chat/completions", body) as response:
            decoder = EventDecoder()
            for data in response.iter_bytes():
                for chunk in decoder.feed(data):
                    yield from _fragments(chunk)
                if decoder.done:
                    return
        raise ChatError("The answer broke off.")

    def _first_model(self) -> str:
        with self._request("GET", "models") as response:
            if models := json.loads(response.read())["data"]:
                return str(models[0]["id"])
        raise ChatError(f"{self.url} lists no model. Name one with --model.")

    @contextmanager
    def _request(self, method: str, path: str, body: object = None) -> Iterator[httpx.Response]:
        headers = {"X-Toolhop-Events": "1", "X-Toolhop-Chat": self._id}
        try:
            with self._http.stream(method, path, json=body, headers=headers) as response:
                if not response.is_success:
                    raise ChatError(_error_message(response))
                yield response
        except (httpx.ConnectError, httpx.ConnectTimeout) as exc:
            hint = "Start `toolhop serve`, or give --url."
            raise ChatError(f"Cannot connect to {self.url} ({exc}). {hint}") from exc
        except httpx.HTTPError as exc:
            raise ChatError(f"The connection to {self.url} broke: {exc}") from exc
        except (UpstreamError, ValueError, LookupError, TypeError, AttributeError) as exc:
            raise ChatError(f"{self.url} does not answer like toolhop. Check --url.") from exc


def _error_message(response: httpx.Response) -> str:
    try:
        message = json.loads(response.read())["error"]["message"]
    except (ValueError, LookupError, TypeError):
        message = f"{response.reason_phrase}. Check --url."
    hint = " Give a key with --key or TOOLHOP_KEY." if response.status_code == 401 else ""
    return f"HTTP {response.status_code}: {printable(message)}{hint}"


def _fragments(chunk: Json) -> Iterator[Fragment]:
    if error := chunk.get("error"):
        raise ChatError(printable(error["message"]))
    match chunk.get("toolhop"):
        case {"type": "tool_started", "name": name, "arguments": arguments}:
            yield "tool call", f"{name}({arguments})"
        case {"type": "tool_progress", "name": name, "text": text}:
            yield "progress", f"{name}: {text}\n"
        case {"type": "tool_finished", "name": name, "result": result, "outcome": outcome}:
            label = name if outcome == "ok" else f"{name} ({outcome})"
            yield "tool response", f"{label}: {result}"
    for choice in chunk.get("choices", ()):
        if text := choice["delta"].get("reasoning_content"):
            yield "analysis", text
        if text := choice["delta"].get("content"):
            yield "final", text
        for note in choice["delta"].get("annotations") or ():
            if page := note.get("url_citation"):
                title = "" if page.get("title") in (None, page["url"]) else f"{page['title']} "
                yield "sources", f"{title}<{page['url']}>\n"
        if choice.get("finish_reason") == "length":
            yield "notice", "The answer was cut off at the token limit."
