"""Every client plays one story: server tools, then a tool of its own, then a follow-up."""

import json
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.clients.story import KEY
from tests.conftest import KIT
from tests.support.upstream import call, calls_all, says, tool_results


@dataclass
class Story:
    root: str
    runs: object

    @property
    def url(self):
        return f"{self.root}/v1"

    def check(self, answer, follow_up):
        """The second answer has both tickets only if the history came back as it was sent."""
        [(_, first), (_, second)] = self.runs()
        assert answer == follow_up == f"Results: {first} {second} lit"


def tells_results(body):
    if "/files/toolhop-" in json.dumps(body):
        return says("I was shown a link.")
    _drawn, *results = map(text_of, tool_results(body))
    return says("Results: ", 0.03, " ".join(results), reasoning="Tell.")


def text_of(content):
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


@pytest.fixture(autouse=True)
def _no_tracing(monkeypatch):
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.setenv("LANGCHAIN_TRACING_V2", "false")


@pytest.fixture
async def story(start, upstream, runs):
    """The pauses are there to draw heartbeats, before the first word and between words."""
    proxy = await start(
        tools=[KIT, str(Path(__file__).with_name("drawing.py"))],
        activity="reasoning",
        limits={"heartbeat_seconds": 0.01},
        keys={"ann": {"key": KEY}},
    )
    hidden = calls_all(call("draw"), call("ticket"), reasoning="Draw.")
    hidden.deltas.insert(0, 0.05)
    mixed = calls_all(call("ticket"), call("lamp", on=True), reasoning="Both.")
    upstream.script(hidden, mixed, tells_results, tells_results)
    return Story(proxy.url, runs)
