import pytest

from tests.cli.command import run
from toolhop.store import open_store

SPACES = ("memory", "responses", "keys")


@pytest.fixture
async def store(tmp_path):
    store = open_store(str(tmp_path / "toolhop.db"), max_bytes=2**24)
    for space in SPACES:
        for owner in ("alice", "bob"):
            await store.put(space, owner.encode(), b"kept", owner=owner, seconds=600)
    yield store
    await store.close()


async def owners(store):
    return [sorted(await store.get(space, [b"alice", b"bob"])) for space in SPACES]


async def test_clearing_forgets_results_and_responses_but_not_keys(store, tmp_path):
    done = run(tmp_path, "memory", "clear")
    assert done.stdout == "Forgot 2 records of tool rounds, 2 responses and 0 traces.\n"
    assert await owners(store) == [[], [], [b"alice", b"bob"]]


async def test_clearing_one_key_leaves_the_others(store, tmp_path):
    done = run(tmp_path, "memory", "clear", "--key", "alice")
    forgot = "Forgot 1 record of tool rounds, 1 response and 0 traces"
    assert done.stdout == f'{forgot} of the key "alice".\n'
    assert await owners(store) == [[b"bob"], [b"bob"], [b"alice", b"bob"]]


def test_an_unusable_store_is_reported_without_a_traceback(tmp_path):
    (tmp_path / "toolhop.db").mkdir()
    done = run(tmp_path, "memory", "clear")
    assert done.returncode == 1
    assert done.stderr.startswith(f"The store at {tmp_path}/toolhop.db is not a file.")


@pytest.mark.parametrize("command", [("memory", "clear"), ("audit",)])
def test_a_key_name_that_is_not_text_is_a_mistake_in_the_command_line(tmp_path, command):
    done = run(tmp_path, *command, "--key", b"\xff")
    assert done.returncode == 2 and "no key can have this name" in done.stderr
