"""Brings a large agent's packages from S3 into /tmp, once for each sandbox.

The layer names the archive by its hash, and nothing is unpacked until the bytes match: agent code may write
to the bucket, and must not be able to change what the next buyer runs. The process may be killed at any
point, so the folder gets its name only when it is whole. And Lambda freezes a sandbox between calls, which
breaks a download that is under way, so a download goes on from where it stopped.
"""

import fcntl
import hashlib
import shutil
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO

from urllib3.exceptions import HTTPError

from finch_agent.sandbox.child.folders import SHELF
from finch_agent.storage.aws import Clients, Unavailable, calling

CHUNK_BYTES = 2**20

# Writes the S3 object with this key to an empty file.
Download = Callable[[str, IO[bytes]], None]


def unpacked(sha256: str, sandbox: Path, download: Download) -> Path:
    shelf = sandbox / SHELF
    shelf.mkdir(exist_ok=True)
    whole, partial = shelf / sha256, shelf / "partial"
    # An emulator's sandboxes share one /tmp.
    with (shelf / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not whole.is_dir():
            shutil.rmtree(partial, ignore_errors=True)
            with tempfile.TemporaryFile(dir=shelf) as file:
                download(f"packages/{sha256}", file)
                file.seek(0)
                if hashlib.file_digest(file, "sha256").hexdigest() != sha256:
                    raise Unavailable(
                        f"packages/{sha256} in the bucket is not what was built: delete it, and deploy again"
                    )
                _extract(file, partial)
            partial.rename(whole)
    return whole


def from_bucket(bucket: str, local_endpoint: str | None, key: str, sink: IO[bytes]) -> None:
    """With a client of its own, since the agent's process shares no connection with the function."""
    download(Clients(local_endpoint), bucket, key, sink)


def download(clients: Clients, bucket: str, key: str, sink: IO[bytes]) -> None:
    size = None
    while size is None or sink.tell() < size:
        start = sink.tell()
        try:
            with calling(f"read the agent's packages, {key}, from S3"):
                reply = clients["s3"].get_object(Bucket=bucket, Key=key, Range=f"bytes={start}-")
                size = start + reply["ContentLength"]
                shutil.copyfileobj(reply["Body"], sink, CHUNK_BYTES)
        except (Unavailable, HTTPError) as error:  # botocore lets a stream's TLS error through
            if sink.tell() == start:
                raise Unavailable(str(error)) from error


def _extract(file: IO[bytes], folder: Path) -> None:
    with zipfile.ZipFile(file) as archive:
        for entry in archive.infolist():
            path = archive.extract(entry, folder)
            if entry.external_attr >> 16 & 0o100:
                Path(path).chmod(0o755)
