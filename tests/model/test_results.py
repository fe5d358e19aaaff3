"""The real model takes the note about a file for a success, and makes up no link."""

import pytest

from tests.model.asking import ask
from tests.results.links import fetch, links_in
from tests.support.client import user

pytestmark = [pytest.mark.model, pytest.mark.timeout(600)]

TOOL = '''
import toolhop

def get_invoice() -> toolhop.File:
    """Get the latest invoice."""
    return toolhop.File(b"%PDF", "invoice-3.pdf")
'''


async def test_an_answer_has_the_files_link_and_no_other(start, llama, tmp_path):
    (tmp_path / "invoices.py").write_text(TOOL)
    toolhop = await start(upstream=llama, tools=[str(tmp_path / "invoices.py")])
    answer = await ask(toolhop, user("Get my latest invoice."))
    assert (answer.count("]("), "sorry" in answer.lower()) == (1, False)
    assert (await fetch(*links_in(answer)))[2] == b"%PDF"
