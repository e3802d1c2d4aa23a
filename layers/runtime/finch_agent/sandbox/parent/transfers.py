"""One try at a download of the buyer's file, or at an upload to Finch's slot. Both are verified."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from finch_agent.errors import Fail
from finch_agent.outbound import Outbound, Reply, Unreachable
from finch_agent.protocol.artifacts import Artifact, Slot
from finch_agent.protocol.content import FilePart
from finch_agent.protocol.documents import decode
from finch_agent.protocol.urls import ForbiddenUrl
from finch_agent.protocol.wire import Wire
from finch_agent.storage.aws import Unavailable

TRANSFER_SECONDS = 240


class FinchTransfers:
    """Raises Unavailable when another try may work, and Fail when none will."""

    def __init__(self, outbound: Outbound, wire: Wire) -> None:
        self._outbound, self._wire = outbound, wire

    def download(self, file: FilePart, path: Path) -> None:
        with (
            path.open("wb") as sink,
            _translated("input_unavailable", "An input file"),
            self._outbound.request("GET", file.url, {}, None, TRANSFER_SECONDS) as reply,
        ):
            _expect_success(reply, "input_unavailable", "An input file could not be fetched")
            _receive(reply, file, sink)

    def upload(self, slot: Slot, artifact: Artifact, path: Path, tried_before: bool) -> None:
        headers = {"Content-Type": artifact.media_type, "Content-Length": str(artifact.bytes)}
        if self._wire is Wire.FINCH_V2:
            headers["X-Finch-Artifact-Filename"] = artifact.filename
        with (
            path.open("rb") as source,
            _translated("upload_failed", "An upload slot"),
            self._outbound.request("PUT", slot.url, headers, source, TRANSFER_SECONDS) as reply,
        ):
            # Only these pinned bytes ever go to this slot. If it is full, our earlier try filled it.
            if reply.status == 409 and tried_before:
                return
            _expect_success(reply, "upload_failed", f"Finch refused {artifact.filename}")
            if self._wire is Wire.AGENTON_V0:
                _check_receipt(reply, artifact)


@contextmanager
def _translated(code: str, what: str) -> Iterator[None]:
    try:
        yield
    except ForbiddenUrl as error:
        raise Fail(code, f"{what} has a URL that {error}.") from None
    except Unreachable as error:
        raise Unavailable(f"{what} is unreachable: {error}") from None


def _expect_success(reply: Reply, code: str, message: str) -> None:
    if not reply.ok:
        raise (
            Fail(code, f"{message} (HTTP {reply.status}).")
            if reply.final
            else Unreachable(f"HTTP {reply.status}")
        )


def _receive(reply: Reply, file: FilePart, sink: IO[bytes]) -> None:
    digest, size = hashlib.sha256(), 0
    for chunk in reply.chunks:
        if (size := size + len(chunk)) > file.size:
            break
        digest.update(chunk)
        sink.write(chunk)
    if size != file.size:
        raise Fail("input_corrupt", f"An input file does not have its stated length of {file.size:,} bytes.")
    if digest.hexdigest() != file.sha256:
        raise Fail("input_corrupt", "An input file does not have its stated SHA-256 hash.")


def _check_receipt(reply: Reply, artifact: Artifact) -> None:
    wanted = {
        "status": "ready",
        "asset_id": artifact.asset_id,
        "sha256": artifact.sha256,
        "bytes": artifact.bytes,
    }
    with suppress(ValueError, AttributeError):
        receipt = decode(next(reply.chunks, b""))
        if all(receipt.get(name) == value for name, value in wanted.items()):
            return
    raise Fail("upload_failed", f"Finch's receipt for {artifact.filename} does not match what was sent.")
