import asyncio
import contextlib
import os
import stat
import sys
from subprocess import PIPE

import pytest

from tests.cli.command import PROGRAM
from tests.clients import drawing
from tests.support.client import assistant, eventually, user
from tests.support.upstream import calls, fails, says

needs_terminal = pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
CTRL_C, CTRL_D, UP = "\x03", "\x04", "\x1b[A"


@pytest.fixture
def pipe(tmp_path):
    """Run the chat on piped lines. Returns its status, output and errors."""

    async def pipe(text, *flags, **variables):
        process = await asyncio.create_subprocess_exec(
            *(*PROGRAM, "chat", *flags),
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
            cwd=tmp_path,
            env=os.environ | variables,
        )
        output, errors = await process.communicate(text.encode())
        return process.returncode, output.decode(), errors.decode()

    return pipe


class Terminal:
    def __init__(self, descriptor, process):
        self._descriptor = descriptor
        self.process = process
        self.shown = b""
        self._read_to = 0

    def receive(self):
        with contextlib.suppress(OSError):
            self.shown += os.read(self._descriptor, 65536)

    def type(self, keys):
        os.write(self._descriptor, keys.encode())

    async def expect(self, text):
        await eventually(lambda: text.encode() in self.shown[self._read_to :], 60)
        self._read_to = self.shown.index(text.encode(), self._read_to) + len(text.encode())

    async def at_prompt(self, keys):
        await self.expect("\x1b[?2004h")  # The line editor turns bracketed paste on.
        self.type(keys)


@pytest.fixture
def terminal(proxy, tmp_path):
    """Run the chat on a pseudo-terminal that sends signals, as a real one does."""

    @contextlib.asynccontextmanager
    async def terminal():
        ours, theirs = os.openpty()
        process = await asyncio.create_subprocess_exec(
            *(*PROGRAM, "chat", "--url", proxy.url),
            preexec_fn=lambda: os.login_tty(theirs),
            env=os.environ | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1", "HOME": str(tmp_path)},
        )
        screen = Terminal(ours, process)
        asyncio.get_running_loop().add_reader(ours, screen.receive)
        try:
            yield screen
            await screen.at_prompt(CTRL_D)
            assert await process.wait() == 0
        finally:
            asyncio.get_running_loop().remove_reader(ours)
            os.close(ours)
            os.close(theirs)
            await process.wait()

    return terminal


async def test_a_reply_is_shown_in_its_four_sections(pipe, proxy, upstream):
    thought = says(*calls("add", a=1, b=2).deltas, reasoning="Add them.", finish="tool_calls")
    upstream.script(thought, says("It is ", "3."))
    status, output, _ = await pipe("1 + 2?\n", "--url", proxy.url)
    assert status == 0
    assert output == (
        "> 1 + 2?\n\n"
        "## analysis\nAdd them.\n\n"
        '## tool call\nadd({"a": 1, "b": 2})\n\n'
        "## tool response\nadd: 3\n\n"
        "## final\nIt is 3.\n\n"
    )


async def test_progress_files_and_sources_are_shown(pipe, start, upstream):
    proxy = await start(tools=[drawing.__file__])
    upstream.script(calls("draw"), says("Here."))
    _, output, _ = await pipe("Draw\n", "--url", proxy.url)
    assert "## progress\ndraw: Drawing\n" in output
    assert f"## final\nHere.\n\n[one.png]({proxy.url}/files/" in output
    assert output.endswith("## sources\n<https://a.example/>\n<https://b.example/>\n\n")


async def test_a_failed_call_is_marked(pipe, proxy, upstream):
    upstream.script(calls("fail", message="No luck.", on_purpose=True), says("Sorry."))
    _, output, _ = await pipe("Try\n", "--url", proxy.url)
    assert "## tool response\nfail (error): " in output


async def test_the_conversation_is_kept_until_it_starts_over(pipe, proxy, upstream):
    upstream.always = says("Yes.")
    flags = "--url", proxy.url, "--system", "Be brief.", "--model", "other"
    await pipe("\ufeffOne\r\n\r\nTwo\r\n/new\r\nThree\r\n/exit\r\nFour", *flags)
    system = {"role": "system", "content": "Be brief."}
    assert [body["messages"] for body in upstream.requests] == [
        [system, user("One")],
        [system, user("One"), assistant("Yes."), user("Two")],
        [system, user("Three")],
    ]
    assert upstream.last["model"] == "other"


@needs_terminal
async def test_escape_codes_from_models_and_tools_stay_text(terminal, upstream):
    codes = "\x1b]0;title\x07\x1b[2J\x9b2J\x08"
    upstream.script(calls("echo", text=codes), says(codes, "a\u2028b", reasoning=codes))
    async with terminal() as screen:
        await screen.at_prompt("Hello\r")
        await screen.expect("a\u2028b")
    assert screen.shown.decode().count("�]0;title��[2J�2J�") == 3
    assert b"\x1b]" not in screen.shown and b"\x1b[2J" not in screen.shown


async def test_an_answer_that_was_cut_off_says_so(pipe, proxy, upstream):
    upstream.script(says("It is", finish="length"))
    _, _, errors = await pipe("Hello\n", "--url", proxy.url)
    assert "token limit" in errors


async def test_the_address_comes_from_the_config_and_variables(pipe, proxy, upstream, tmp_path):
    upstream.always = says("Hi.")
    port = proxy.url.rpartition(":")[2]
    assert "Hi." in (await pipe("Hello\n", TOOLHOP_PORT=port))[1]
    (tmp_path / "toolhop.yaml").write_text(f"port: {port}")
    assert "Hi." in (await pipe("Hello\n"))[1]


async def test_a_key_is_asked_for_and_sent(pipe, start, upstream):
    upstream.script(says("Hi."))
    proxy = await start(keys={"alice": {"key": "a-long-enough-secret"}})
    status, _, errors = await pipe("Hello\n", "--url", proxy.url)
    assert status == 1 and "--key" in errors
    assert "Hi." in (await pipe("Hello\n", "--url", proxy.url, "--key", "a-long-enough-secret"))[1]


@pytest.mark.parametrize("midway", [False, True], ids=["http", "frame"])
async def test_an_error_ends_a_piped_chat_with_its_message(pipe, proxy, upstream, midway):
    upstream.script(*[calls("now")] * midway, fails(400, "The model is tired."))
    status, output, errors = await pipe("One\nTwo\n", "--url", proxy.url)
    assert status == 1 and "Two" not in output
    assert "The model is tired." in errors and "Traceback" not in errors


async def test_a_server_that_is_not_running_is_named(pipe, upstream):
    await upstream.stop()
    status, _, errors = await pipe("Hello\n", "--url", upstream.url)
    assert status == 1
    assert errors.startswith(f"Cannot connect to {upstream.url}")


@pytest.mark.parametrize(
    "url", ["ftp://127.0.0.1", "http://", "127.0.0.1:port", "http://[", "a\tb"]
)
async def test_a_malformed_address_is_refused(pipe, url):
    status, _, errors = await pipe("", "--url", url)
    assert status == 1 and errors.startswith("--url: expected")


@needs_terminal
async def test_ctrl_c_stops_the_answer_and_the_chat_goes_on(terminal, upstream):
    upstream.script(says("Once upon", asyncio.Event()), says("Goodbye."))
    async with terminal() as screen:
        await screen.at_prompt("A story\r")
        await screen.expect("Once upon")
        screen.type(CTRL_C)
        await eventually(lambda: upstream.hang_ups)
        await screen.at_prompt("Enough\r")
        await screen.expect("Goodbye.")
    assert upstream.last["messages"] == [user("A story"), assistant("Once upon"), user("Enough")]


@needs_terminal
async def test_a_failed_question_is_left_out_of_the_conversation(terminal, upstream):
    upstream.script(fails(400, "The model is tired."), says("Hi."))
    async with terminal() as screen:
        await screen.at_prompt("One\r")
        await screen.expect("The model is tired.")
        await screen.at_prompt("Two\r")
        await screen.expect("Hi.")
    assert upstream.last["messages"] == [user("Two")]


@needs_terminal
async def test_typed_lines_come_back_in_the_next_run_and_are_private(terminal, upstream, tmp_path):
    upstream.always = says("Hi.")
    async with terminal() as screen:
        await screen.at_prompt("Remember me\r")
    async with terminal() as screen:
        await screen.at_prompt("")
        await screen.expect(">")
        screen.type(UP)
        await screen.expect("Remember me")
        screen.type("\r")
    assert [body["messages"] for body in upstream.requests] == [[user("Remember me")]] * 2
    (history,) = tmp_path.rglob("chat_history")
    assert stat.S_IMODE(history.stat().st_mode) == 0o600
