"""The hook files under `config/hooks` do what they say."""

import json
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.conftest import KIT
from tests.hooks.calling import post
from tests.support.client import user
from tests.support.llama import llama_server
from tests.support.upstream import calls, says
from tests.team.people import ANN, BOB, WEBUI, keys

EXAMPLES = Path(__file__).parents[2] / "config" / "hooks"
FILES = '''
    def files_read_multiple_files(paths: list[str]) -> str:
        """Read."""
        return f"ran {paths}"

    def files_list_directory(path: str) -> str:
        """List."""
        return "ran"

    def files_search_files(path: str = ".", pattern: str = "*") -> str:
        """Search."""
        return "ran"

    def files_move_file(source: str, destination: str) -> str:
        """Move."""
        return "ran"
'''


async def test_a_group_is_kept_out_of_a_folder(start, hook, tmp_path):
    for folder in "payroll", "payroll-faq", "public/a/b":
        (tmp_path / "root" / folder).mkdir(parents=True)
    (root := tmp_path / "root").joinpath("länk").symlink_to(root / "payroll")
    (root / "deep").symlink_to(root / "public/a/b")
    settings = {"group": "interns", "source": "files", "root": root, "folder": "payroll"}
    proxy = await start(
        tools=[hook(FILES, "files")],
        hooks=[EXAMPLES / "closed_folder.py"],
        settings={"closed_folder": settings},
        overrides={"files_read_multiple_files": {"name": "read"}},
        keys=keys() | {"webui": {"key": "webui-secret", "forwards_users": True}},
        groups={"interns": {"members": ["key:bob"]}},
    )
    spellings = (
        "public/../payroll/a",
        "PAYROLL/a",
        "länk/a",
        "la\u0308nk/a",
        "deep/../../../payroll",
    )
    closed = [
        *(("read", {"paths": ["a", path]}) for path in (f"{root}//payroll/./a", *spellings)),
        ("read", {"paths": '["payroll/a"]'}),
        ("files_search_files", {"path": "."}),
        ("files_move_file", {"source": str(root), "destination": "elsewhere"}),
    ]
    for tool, arguments in closed:
        assert (await post(proxy, tool, ANN, **arguments)).startswith("ran")
        for headers in BOB, WEBUI:
            assert "closed to you" in await post(proxy, tool, headers, **arguments)
    assert "must name a path" in await post(proxy, "files_search_files", BOB, pattern="a")
    # A server that starts from another folder would find the closed one under these.
    real = [f"{root}/root/payroll/a", f"{root}/public/a/payroll", f"{root}/~/payroll"]
    written = ["root/payroll/a", "deep/../payroll", "~/payroll"]
    assert await post(proxy, "read", BOB, paths=written) == f"ran {real}"
    assert (await post(proxy, "read", BOB, paths=["payroll-faq/a"])).startswith("ran")
    assert await post(proxy, "files_list_directory", BOB, path=str(root)) == "ran"
    assert await post(proxy, "files_search_files", BOB, path="public", pattern=".") == "ran"


async def test_addresses_are_redacted_in_every_part(start, hook, upstream):
    tools = hook(
        '''
        def contacts() -> toolhop.ToolResult:
            """List."""
            value = {"ann@example.org": ["Write to\\njörg.o'neil+x@mail.example.org.", 1]}
            source = toolhop.Source("https://a.example/", "By ann@example.org")
            return toolhop.ToolResult(value, sources=[source])
        ''',
        "people",
    )
    proxy = await start(tools=[KIT, tools, "python"], hooks=[EXAMPLES / "redact_emails.py"])
    assert (await post(proxy, "contacts"))["result"] == {"[e-mail]": ["Write to\n[e-mail].", 1]}
    assert (await post(proxy, "python", code="[*contacts()][0][::-1]"))["result"] == "]liam-e["
    assert "[e-mail] bounced" in await post(proxy, "fail", message="ann@example.org bounced")
    assert await post(proxy, "echo", text="?to=ann%40example.org") == "?to=[e-mail]"
    upstream.script(calls("contacts"), says("See https://a.example/"))
    answer = await proxy.ask()
    assert answer.annotations[0]["url_citation"]["title"] == "By [e-mail]"
    assert "example.org" not in json.dumps(upstream.last)


async def test_addresses_are_redacted_in_text_files_and_other_files_are_dropped(start, hook):
    tools = hook(
        '''
        def export() -> toolhop.ToolResult:
            """Export."""
            row = "Zoë,ann@example.org"
            files = [
                toolhop.File(row.encode("latin-1"), "to ann@example.org .csv"),
                toolhop.File(row.encode("utf-16"), "wide.csv"),
                toolhop.File(row, "list.pdf"),
            ]
            return toolhop.ToolResult("Done.", files=files)
        ''',
        "people",
    )
    proxy = await start(tools=[tools], hooks=[EXAMPLES / "redact_emails.py"])
    result = await post(proxy, "export")
    assert "2 of the files could not be checked" in result["result"]
    (file,) = result["files"]
    assert file["name"] == "to [e-mail] .csv"
    async with proxy.http.get(urlsplit(file["url"]).path) as response:
        assert await response.read() == "Zoë,[e-mail]".encode("latin-1")


@pytest.fixture
def handbook(tmp_path):
    (folder := tmp_path / "handbook").mkdir()
    (folder / "office.md").write_text(
        "The guest wifi password is plumtree.\n\nBicycles are parked in the cellar, behind door 14."
    )
    (folder / "people.txt").write_text("Expense claims are approved by Margaret Okafor.")
    (folder / "it.txt").write_bytes(
        b"\xef\xbb\xbfThe VPN is at gate9.\r\n \r\nThat is what IT runs."
    )
    (folder / ".#office.md").symlink_to("an editor's lock")
    return {"hooks": [EXAMPLES / "documents.py"], "settings": {"documents": {"folder": folder}}}


async def test_the_matching_paragraph_is_added(start, upstream, handbook):
    upstream.always, proxy = says("Hi."), await start(**handbook)
    await proxy.ask("Where do I park my bicycle?")
    added = upstream.last["messages"][-1]["content"]
    assert "[office.md] Bicycles are parked" in added and "plumtree" not in added
    await proxy.ask("What about the vpn?")
    assert (
        "documents:\n\n[it.txt] The VPN is at gate9.\n\nAnswer"
        in upstream.last["messages"][-1]["content"]
    )
    await proxy.ask("What is the time?")
    assert upstream.last["messages"] == [user("What is the time?")]


@pytest.mark.model
@pytest.mark.timeout(600)
async def test_the_real_model_answers_from_the_documents_and_keeps_its_cache(start, handbook):
    facts = {
        "What is the guest wifi password?": "plumtree",
        "Who approves expense claims?": "Okafor",
        "Where are bicycles parked?": "cellar",
    }
    with llama_server() as url:
        proxy, history, read = await start(upstream=url, tools=[], **handbook), [], 0
        for question, fact in facts.items():
            history.append(user(question))
            answer = await proxy.ask(history, model="granite", temperature=0, max_tokens=60)
            assert fact in answer.text
            assert answer.usage["prompt_tokens_details"]["cached_tokens"] >= read
            print(answer.usage, answer.text)
            history.append(answer.message)
            read = answer.usage["prompt_tokens"]
