"""A buyer's file as text, or a failure that tells them what they sent and how to save it.

An encoding is never guessed, since a wrong guess gives wrong text and no error.
"""

import codecs

import webencodings

from finch_agent.errors import Fail

ZIP, OLD_OFFICE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
AS_TEXT, AS_CSV = "Save its text as a UTF-8 .txt file", 'Save it as "CSV UTF-8" in Excel'
# How a file starts, and the name of a part of it. Its media type is no guide: Windows gives a CSV Excel's.
# Workbooks come last, since a document may hold one.
DOCUMENTS = (
    (b"%PDF-", b"", "a PDF", AS_TEXT),
    (ZIP, b"word/document", "a Word document", AS_TEXT),
    (OLD_OFFICE, "WordDocument".encode("utf-16-le"), "a Word document", AS_TEXT),
    (ZIP, b"ppt/presentation", "a PowerPoint presentation", AS_TEXT),
    (OLD_OFFICE, "PowerPoint Document".encode("utf-16-le"), "a PowerPoint presentation", AS_TEXT),
    (ZIP, b"xl/workbook", "an Excel workbook", AS_CSV),
    (OLD_OFFICE, "Workbook".encode("utf-16-le"), "an Excel workbook", AS_CSV),
)


def text_of(data: bytes, encoding: str, media_type: str) -> str:
    for start, part, kind, mend in DOCUMENTS:
        if data.startswith(start) and part in data:
            raise _unreadable(f"The file is {kind}, not plain text", mend)
    name = encoding.upper().removesuffix("-SIG")
    mend = f"Save it as {name}" + ' ("CSV UTF-8" in Excel)' * (name == "UTF-8")
    try:
        text = _decode(data, codecs.lookup(encoding))
    except UnicodeError:
        raise _unreadable(f"The {media_type} file is not {name} text", mend) from None
    # UTF-32, and UTF-16 with no mark, can decode with no error. A stray NUL in an export is let through.
    if text.startswith("\0") or text.count("\0") > len(text) / 100:
        raise _unreadable(f"The {media_type} file is full of NUL characters, so it is not {name} text", mend)
    return text


def _decode(data: bytes, codec: codecs.CodecInfo) -> str:
    if codec.name.startswith("utf-32"):  # its mark begins with UTF-16's
        return data.decode(codec.name)
    # Python's codec, since the web's names differ: its "ascii" and "latin-1" are both cp1252.
    return webencodings.decode(data, webencodings.Encoding(codec.name, codec), "strict")[0]


def _unreadable(what: str, mend: str) -> Fail:
    return Fail("unreadable_file", f"{what}. {mend}, and send it again.")
