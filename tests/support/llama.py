"""The real llama-server and model, set up by the demo's own code."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from toolhop.cli.demo.model import get_model
from toolhop.cli.demo.program import get_program
from toolhop.cli.demo.servers import run_llama


@contextmanager
def llama_server(*extra_flags):
    """Yield the base URL, ending in /v1. The flags override the defaults."""
    # A second thread makes generation several times slower on a busy machine.
    flags = ["--alias", "granite", "-t", "1", "--temp", "0", *extra_flags]
    with ThreadPoolExecutor() as thread:  # Installing runs a loop, and the caller may have one.
        program = thread.submit(get_program).result()
    with (
        TemporaryDirectory() as logs,
        run_llama(program, get_model(), flags, logs=Path(logs)) as server,
    ):
        yield server.url
