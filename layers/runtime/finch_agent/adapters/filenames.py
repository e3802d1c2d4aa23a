"""An attachment's media type and the file name that Finch is given."""

import re
import unicodedata
from collections.abc import Collection

from finch_agent.errors import Misuse
from finch_agent.protocol.artifacts import bare_media_type

OFFICE = "application/vnd.openxmlformats-officedocument"
# What Python's own table lacks in some supported version. The host's table is never read.
MEDIA_TYPES = {
    ".docx": f"{OFFICE}.wordprocessingml.document",
    ".xlsx": f"{OFFICE}.spreadsheetml.sheet",
    ".pptx": f"{OFFICE}.presentationml.presentation",
    ".md": "text/markdown",
    ".markdown": "text/markdown",
    ".webp": "image/webp",
    ".mkv": "video/x-matroska",
    ".m4a": "audio/mp4",
    ".ogg": "audio/ogg",
    ".flac": "audio/flac",
    ".wav": "audio/wav",
    ".epub": "application/epub+zip",
    ".rtf": "application/rtf",
    ".gz": "application/gzip",
    ".yaml": "application/yaml",
    ".yml": "application/yaml",
}


def media_type_of(name: str, given: str | None, is_text: bool) -> str:
    if given is None:
        import mimetypes

        built_in = mimetypes._types_map_default  # type: ignore[attr-defined]
        extension = _split(name)[1].lower()
        default = "text/plain" if is_text else "application/octet-stream"
        return str(MEDIA_TYPES.get(extension) or built_in.get(extension, default))
    if not re.fullmatch(r"[a-z0-9][\w.+-]*/[a-z0-9][\w.+-]*", media_type := bare_media_type(given), re.ASCII):
        raise Misuse(f"media_type must be one concrete type, such as image/png, not {given!r}")
    return media_type


def safe_filename(name: str, taken: Collection[str]) -> str:
    """Only ASCII names are known to work, and the name travels in a header."""
    stem, extension = _split(_without_folders(name))
    stem = re.sub(r"[^A-Za-z0-9._-]+", "-", transliterated(stem))[:100].strip("._-") or "file"
    candidates = (f"{stem}{f'-{n}' if n > 1 else ''}{extension}" for n in range(1, len(taken) + 2))
    return next(candidate for candidate in candidates if candidate not in taken)


def listed(name: str, filename: str) -> str:
    """A file in a list for the buyer. 山西 and 陕西 are both ShanXi, so it shows the agent's name too."""
    own = " ".join(_without_folders(name).split())
    return f"{filename} ({own})" if own.isprintable() and not own.isascii() else filename


def transliterated(name: str) -> str:
    if name.isascii():
        return name
    from anyascii import anyascii

    return anyascii(name)


def _without_folders(name: str) -> str:
    return re.split(r"[/\\]", name)[-1]


def _split(name: str) -> tuple[str, str]:
    name = unicodedata.normalize("NFKC", name).strip()
    match = re.search(r"\.[A-Za-z0-9]{1,10}\Z", name)
    return (name[: match.start()], match[0]) if match else (name, "")
