"""The buyer's files, fetched on demand."""

import os
import tempfile
from pathlib import Path

from finch_agent.durable.run import Run
from finch_agent.protocol.content import FilePart


class File:
    """A file from the buyer. Finch sends no name. Each fetch is checked against its length and hash."""

    def __init__(self, part: FilePart, run: Run) -> None:
        self._part, self._run = part, run
        self.media_type = part.media_type
        self.size = part.size

    def read(self) -> bytes:
        with tempfile.NamedTemporaryFile() as sink:
            self._download(Path(sink.name))
            return sink.read()

    def text(self, encoding: str = "utf-8-sig") -> str:
        """The text, in `encoding` unless a byte order mark says that it is UTF-8 or UTF-16.

        Raises Fail, which tells the buyer how to save the file, if it is anything else.
        """
        from finch_agent.sdk.file_text import text_of  # not at the top, where every start would pay

        return text_of(self.read(), encoding, self.media_type)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Stream the file to `path`, which appears only once it is whole and checked."""
        path = Path(path)
        if path.is_dir():
            raise IsADirectoryError(f"{path} is a folder. Finch sends no file name, so give one.")
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f".{os.urandom(8).hex()}.part")
        try:
            self._download(partial.absolute())
            return partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)

    def _download(self, sink: Path) -> None:
        self._run.refuse_if_stopping()
        with self._run.noting():
            self._run.host.download(self._part, sink)

    def __repr__(self) -> str:
        return f"<File {self.media_type}, {self.size} bytes>"
