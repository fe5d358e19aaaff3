import pytest

from toolhop.config.loading import FILE_VARIABLE, variables


@pytest.fixture(autouse=True)
def clean_surroundings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in (FILE_VARIABLE, *variables()):
        monkeypatch.delenv(name, raising=False)
