"""A copy of a call's archive of folder changes, with another index or other contents."""

import json
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO

from finch_agent.durable.archives import INDEX
from finch_agent.protocol.documents import Document, encode


def copy_archive(
    source: IO[bytes] | Path,
    sink: Path,
    index: Callable[[Document], Document],
    content: Callable[[bytes], bytes] = bytes,
) -> None:
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(sink, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            data = old.read(name)
            new.writestr(name, encode(index(json.loads(data))) if name == INDEX else content(data))
