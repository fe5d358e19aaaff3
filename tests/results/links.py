"""Finds the links in an answer, and fetches them without a key."""

import itertools
import re

import aiohttp
from yarl import URL

from tests.support.upstream import calls, says

_questions = itertools.count()


def links_in(text):
    return re.findall(r"\]\((\S+)\)", text)


async def fetch(url, **options):
    async with aiohttp.request("GET", URL(url, encoded=True), **options) as response:
        return response.status, response.headers, await response.read()


async def link_from(proxy, upstream, tool="make", headers=None, **arguments):
    upstream.script(calls(tool, **arguments), says("Here."))
    [url] = links_in((await proxy.ask(f"Question {next(_questions)}", headers=headers)).text)
    return url
