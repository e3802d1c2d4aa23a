"""The buyer's uploads and the agent's results, served so that none can run a script."""

import re
import uuid
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import webencodings
from werkzeug.http import parse_range_header

from finch_devkit.console import markdown
from finch_devkit.console.feed import Item
from finch_devkit.console.guard import Refusal
from finch_devkit.simulator import Attachment
from finch_devkit.stack import Reply

LARGEST_UPLOAD = 100 * 2**20
LONGEST_NAME = 255
PREVIEW_BYTES = 32 * 1024
PREVIEWS = {
    "page": r"text/html",
    "pdf": r"application/pdf",
    "image": r"image/(png|jpeg|gif|webp|avif|bmp|svg\+xml)",
    "video": r"video/[a-z0-9.-]+",
    "audio": r"audio/[a-z0-9.-]+",
    "markdown": r"text/(x-)?markdown",
    "text": r"text/.+|application/(.+\+)?(json|xml|yaml|x-ndjson|javascript)",
}
PLAIN = "text/plain; charset=utf-8"
SERVED_AS = {"page": "text/html; charset=utf-8", "text": PLAIN, "markdown": PLAIN}
INERT = "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'self'"


@dataclass(frozen=True)
class File:
    name: str
    media_type: str
    path: Path

    @property
    def preview(self) -> str:
        if self.media_type == "text/plain" and self.name.lower().endswith(".md"):
            return "markdown"
        return next((kind for kind, types in PREVIEWS.items() if re.fullmatch(types, self.media_type)), "")


class Files:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files: dict[str, File] = {}

    def upload(self, name: str, content: bytes) -> Item:
        if not 0 < len(name := name.strip()) <= LONGEST_NAME:
            raise Refusal(400, f"A file needs a name of 1 to {LONGEST_NAME} characters.")
        if len(content) > LARGEST_UPLOAD:
            raise Refusal(413, f"{name} is larger than 100 MiB, which is the most that a buyer can send.")
        path = self._folder / uuid.uuid4().hex
        path.write_bytes(content)
        return self.offer(File(name, Attachment.named(name, path).media_type, path))

    def offer(self, file: File) -> Item:
        """Lets the page fetch the file, and describes it."""
        self._files[file.path.name] = file
        return {
            "id": file.path.name,
            "name": file.name,
            "type": file.media_type,
            "size": file.path.stat().st_size,
            "preview": file.preview,
        }

    def find(self, id: str) -> File:
        if id not in self._files:
            raise Refusal(404, "There is no such file. Files are not kept when `finch-agent dev` stops.")
        return self._files[id]

    def beginning(self, id: str) -> Item:
        """As much of a text as a preview shows."""
        file = self.find(id)
        with file.path.open("rb") as stream:
            text, cut = webencodings.decode(stream.read(PREVIEW_BYTES), "utf-8")[0], bool(stream.read(1))
        text += "\n\n… Open the file for the rest." if cut else ""
        return {"text": text, "markdown": markdown.render(text) if file.preview == "markdown" else None}

    def serve(self, id: str, range_header: str | None) -> Reply:
        """Ranges let a video seek."""
        file = self.find(id)
        size, wanted = file.path.stat().st_size, parse_range_header(range_header)
        span = wanted.range_for_length(size) if wanted else None
        start, end = span or (0, size)
        with file.path.open("rb") as stream:
            stream.seek(start)
            body = stream.read(end - start)
        ranged = {"Content-Range": f"bytes {start}-{end - 1}/{size}"} if span else {}
        return Reply(206 if span else 200, tuple((_headers(file) | ranged).items()), body)


def _headers(file: File) -> dict[str, str]:
    # The agent chose the media type, so it is repeated only where it is known to be harmless.
    media_type = SERVED_AS.get(file.preview, file.media_type) if file.preview else "application/octet-stream"
    name = quote(file.name, safe="", errors="replace")
    return {
        "Accept-Ranges": "bytes",
        "Content-Type": media_type,
        "Content-Disposition": f"{'inline' if file.preview else 'attachment'}; filename*=UTF-8''{name}",
        "Content-Security-Policy": INERT,
    }
