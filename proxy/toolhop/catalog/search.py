"""Finds tools by what they do: BM25F over their names, descriptions and parameters.

The weights come from the tuning half of benchmarks/search.py.
"""

import math
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

from toolhop.catalog.thesaurus import query_terms
from toolhop.catalog.tool import Tool
from toolhop.catalog.words import terms


class Fields(NamedTuple):
    """A tool's text, split into the fields that have a weight each."""

    name: str
    description: str
    parameter_names: str
    parameter_descriptions: str
    choices: str


WEIGHTS = (2.0, 1.0, 0.7, 0.4, 1.5)  # In the order of `Fields`.
SATURATION = 0.6  # BM25's k1
LENGTH_PENALTY = 0.6  # BM25's b
# A shared prefix is a weak match: "repo" finds "repository", and many typos do no harm.
PREFIX_LETTERS = 4
PREFIX_WEIGHT = 0.5

Postings = dict[int, float]
"""A term's weighted frequency in each tool that has it, by the tool's position."""


class Match(NamedTuple):
    name: str
    score: float
    """A word that only this tool has adds about 1, however many tools there are."""


class Index:
    """An inverted index of a fixed list of tools."""

    def __init__(self, tools: Sequence[Tool]) -> None:
        self._names = [tool.name for tool in tools]
        self._postings = _postings([fields(tool) for tool in tools])
        self._by_prefix: dict[str, list[Postings]] = defaultdict(list)
        for term, postings in self._postings.items():
            if len(term) >= PREFIX_LETTERS:
                self._by_prefix[term[:PREFIX_LETTERS]].append(postings)
        self._scores_of = lru_cache(maxsize=2048)(self._term_scores)

    def search(self, query: str, limit: int, among: Container[str]) -> list[Match]:
        """Return the best matches whose names are in `among`, best first."""
        scores: dict[int, float] = defaultdict(float)
        for term, weight in query_terms(query).items():
            for number, score in self._scores_of(term).items():
                scores[number] += weight * score
        ranked = sorted(sorted(scores), key=scores.__getitem__, reverse=True)  # Ties by position.
        allowed = (number for number in ranked if self._names[number] in among)
        best = islice(allowed, max(limit, 0))
        return [Match(self._names[number], scores[number]) for number in best]

    def _term_scores(self, term: str) -> Postings:
        """What a term of a query adds to each tool's score."""
        scores: Postings = defaultdict(float)
        similar = _merged(self._by_prefix.get(term[:PREFIX_LETTERS], ()))
        count = len(self._names) + 1
        for postings, weight in (self._postings.get(term, {}), 1.0), (similar, PREFIX_WEIGHT):
            weight *= math.log(count / (len(postings) + 0.5), count + 1)
            for number, frequency in postings.items():
                scores[number] += weight * frequency / (frequency + SATURATION)
        return scores


def fields(tool: Tool) -> Fields:
    names: list[str] = []
    descriptions: list[str] = []
    choices: list[str] = []
    schemas: list[Any] = [tool.parameters]
    for schema in schemas:  # The loop appends each subschema that it finds.
        if not isinstance(schema, dict):
            continue
        for keyword, value in schema.items():
            if isinstance(value, str):
                if keyword == "description":
                    descriptions.append(value)
            elif keyword in ("properties", "$defs", "definitions") and isinstance(value, dict):
                names += value
                schemas += value.values()
            elif keyword == "enum" and isinstance(value, list):
                choices += (choice for choice in value if isinstance(choice, str))
            elif keyword in ("items", "prefixItems", "anyOf", "oneOf", "allOf"):
                schemas += value if isinstance(value, list) else [value]
    return Fields(tool.name, tool.description, *map(" ".join, (names, descriptions, choices)))


def _postings(documents: Sequence[Fields]) -> dict[str, Postings]:
    index: dict[str, Postings] = defaultdict(dict)
    for field, field_weight in enumerate(WEIGHTS):
        texts = [terms(document[field]) for document in documents]
        mean_length = sum(map(len, texts)) / max(len(texts), 1) or 1
        for number, text in enumerate(texts):
            weight = field_weight / (1 + LENGTH_PENALTY * (len(text) / mean_length - 1))
            for term in text:
                postings = index[term]
                postings[number] = postings.get(number, 0) + weight
    return index


def _merged(several: Iterable[Postings]) -> Postings:
    merged: Postings = defaultdict(float)
    for postings in several:
        for number, frequency in postings.items():
            merged[number] += frequency
    return merged
