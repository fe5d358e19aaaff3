import textwrap

import pytest


@pytest.fixture
def hook(tmp_path):
    """Write a file that imports toolhop, and return its path."""

    def hook(code, name="policy"):
        (file := tmp_path / f"{name}.py").write_text(f"import toolhop\n{textwrap.dedent(code)}\n")
        return str(file)

    return hook
