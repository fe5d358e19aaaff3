"""Reads the packages of an Open WebUI tool from its text, without running it."""

import re
from importlib.util import find_spec

from toolhop.json_data import Json
from toolhop.sources.python.package_names import PACKAGES

SHIPPED = {
    name: PACKAGES.get(name, name.replace("_", "-"))
    for name in """
        PIL bs4 dateutil jwt pptx psycopg2 yaml
        aiofiles aiohttp anthropic boto3 fake_useragent fastapi ftfy langchain langchain_community
        langchain_core loguru lxml markdown numpy openai openpyxl pandas psutil pymongo pymysql
        pypdf pytz redis requests sqlalchemy starlette tiktoken validators youtube_transcript_api
    """.split()  # noqa: SIM905
}
"""Packages that come with Open WebUI, by module. Its tools import these without naming them."""


def frontmatter_header(text: str) -> Json | None:
    """Return what a PEP 723 header would say, or None if toolhop's own environment will do."""
    if not re.search(r"^class Tools\b", text, re.MULTILINE):
        return None
    docstring = re.match(r'(?:\s|#.*\n)*"""((?s:.*?))"""', text)
    lines = re.findall(r"(?im)^[ \t]*requirements:(.*)", docstring[1] if docstring else "")
    # The comma in "pandas>=2,<3" or "httpx[http2,socks]" does not start another package.
    parts = re.split(r",(?!\s*[<>=!~]|[^\[]*\])", "".join(lines[-1:]))
    named = [*filter(None, map(str.strip, parts))]
    imports = re.findall(r"(?m)^[ \t]*(?:from (\w+)|import ([\w., ]+))", text)
    modules = {name for one, many in imports for name in [one, *re.findall(r"(?<!\.)\b\w+", many)]}
    shipped = sorted(modules & SHIPPED.keys())
    if not named and ("toolhop" in modules or all(map(find_spec, shipped))):
        return None
    return {"dependencies": [*named, *(SHIPPED[module] for module in shipped)]}
