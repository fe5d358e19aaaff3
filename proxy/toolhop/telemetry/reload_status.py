"""Why the latest reload failed, for as long as the server runs an earlier config because of it."""

import os
from contextlib import suppress
from pathlib import Path


class ReloadStatus:
    """Holds this process's failure. Workers also share theirs, as a file for each in `folder`.

    Each worker reloads on its own, so a reload can fail in one while a request goes to another.
    """

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder
        self._error: str | None = None

    @property
    def error(self) -> str | None:
        if self._folder and not self._error:
            for file in self._folder.glob("*.reload"):
                with suppress(FileNotFoundError):  # That worker has just recovered.
                    return file.read_text("utf-8", "replace")
        return self._error

    def failed(self, error: str) -> None:
        self._error = error
        if self._folder:
            with suppress(OSError):  # A full disk must not end the watching of files.
                (self._folder / f"{os.getpid()}.reload").write_text(error, "utf-8", "replace")

    def clear(self, pid: int | None = None) -> None:
        """Forget the failure of this process, or of a worker that has ended."""
        self._error = None
        if self._folder:
            (self._folder / f"{pid or os.getpid()}.reload").unlink(missing_ok=True)
