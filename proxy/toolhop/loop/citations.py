"""Turns the sources of a turn's results into citations."""

import re
from collections.abc import Iterable

from toolhop.api import Source
from toolhop.events import Citation
from toolhop.history.records import Round, calls_in

MOST_UNNAMED = 30
_URL = re.compile(r"https?://(?:[^\s<>()\[\]\"`]|\([^\s<>()]*+\))++")


def cite_named(answer: str, rounds: Iterable[Round]) -> list[Citation]:
    """Mark where the answer gives a source's address."""
    sources = (source for call in calls_in(rounds) for source in call.sources)
    known = {page: source for source in sources for page in _pages(source)}
    citations = []
    for found in _URL.finditer(answer) if known else ():
        url = found[0] if _page(found[0]) in known else found[0].rstrip(".,;:!?'*_。，")
        if source := known.get(_page(url)):
            citations.append(_citation(source, found.start(), found.start() + len(url)))
    return citations


def cite_unnamed(named: Iterable[Citation], rounds: Iterable[Round], end: int) -> list[Citation]:
    """Cite each call's sources at the answer's end, unless the answer has chosen among them."""
    calls, chosen = [*calls_in(rounds)], {_page(citation.url) for citation in named}
    # A search result counts as chosen if the page that it redirects to is.
    chosen |= {
        _page(s.alias) for c in calls for s in c.sources if s.alias and _page(s.url) in chosen
    }
    cited: set[str] = set()
    citations: list[Citation] = []
    for call in calls:
        if any(chosen & _pages(source) for source in call.sources):
            continue
        for source in call.sources:
            if cited.isdisjoint(_pages(source)):
                citations.append(_citation(source, end, end))
            cited |= _pages(source)
    return citations[:MOST_UNNAMED]


def _citation(source: Source, start: int, end: int) -> Citation:
    return Citation(source.url, source.title or source.url, start, end)


def _pages(source: Source) -> set[str]:
    return {_page(url) for url in (source.url, source.alias) if url}


def _page(url: str) -> str:
    return url.partition("#")[0].rstrip("/")
