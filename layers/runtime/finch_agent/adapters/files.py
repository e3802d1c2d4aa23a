"""Files for the buyer.

`attach` only stores a file's bytes, so a later one of that name can replace it. When the handler returns, its
reply and its files are settled together in one row, and then uploaded. A replaced worker may still be
uploading. This way both send the same bytes, and whoever finishes gives the reply that describes them.
"""

import hashlib
import io
import shutil
import tempfile
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import IO

from finch_agent.adapters.filenames import media_type_of, safe_filename
from finch_agent.durable.branches import here
from finch_agent.durable.call import Call
from finch_agent.durable.codecs.values import Values
from finch_agent.durable.perform import perform
from finch_agent.durable.row import Attached, Kind
from finch_agent.durable.run import Run
from finch_agent.durable.waiting import refuse_if_stranded
from finch_agent.errors import Fail, Misuse, check_name
from finch_agent.protocol.artifacts import Artifact, BrokenLimit, check_file, choose_slot
from finch_agent.protocol.dispatch import Dispatch
from finch_agent.protocol.documents import Document

REPLY = "reply:"


class Files:
    def __init__(self, run: Run, dispatch: Dispatch) -> None:
        self._run, self._dispatch = run, dispatch
        self._pinned: dict[str, Artifact] = {}

    @property
    def is_settled(self) -> bool:
        return REPLY in self._run.ledger.rows

    def open(self) -> None:
        """Read the journal. An earlier release gave a file its slot at once, so that one stands."""
        self._run.open()
        rows = sorted(self._run.ledger.rows.values(), key=lambda row: row.begun)
        self._pinned = {row.name: row.artifact for row in rows if row.artifact}

    def attach(self, name: str, content: bytes | str | Path, media_type: str | None) -> None:
        run, name = self._run, check_name(name, "An attachment's name")
        refuse_if_stranded(run, here())
        run.refuse_if_stopping()
        if not (run.replaying or run.progress.late):
            run.progress.check()
        if run.ended or name in self._pinned:
            return
        file = Attached(name, "", 0, media_type_of(name, media_type, isinstance(content, str)))
        with _open(content) as source, tempfile.NamedTemporaryFile() as copy:
            outer = [each.files for each in here().tries() if each.working][::-1]
            earlier = [each for files in (run.files, *outer) for each in list(files.values())]
            self._place([*earlier, file._replace(bytes=source.seek(0, io.SEEK_END))])
            source.seek(0)
            shutil.copyfileobj(source, copy)
            size = copy.tell()
            copy.seek(0)
            sha256 = hashlib.file_digest(copy, "sha256").hexdigest()
            with run.noting():
                run.host.keep(sha256, Path(copy.name))
        run.attached[name] = file._replace(sha256=sha256, bytes=size)

    def artifacts(self) -> dict[str, Artifact]:
        """By name, each in its slot."""
        return self._place(self._run.files.values())

    def deliver(self, reply: Document | None) -> Document:
        """Settle a reply that has `artifacts`, unless one is settled already. Returns the one that stands."""
        run, tried_before = self._run, self.is_settled or bool(self._pinned)
        settling = Call(Kind.REPLY, "reply", REPLY, lambda: reply, Values("reply"), fenced=True, needs=0)
        settled: Document = perform(run, settling)
        slots = {slot.slot_id: slot for slot in self._dispatch.slots}
        for name, fields in settled["artifacts"].items():
            artifact = Artifact(*fields)
            upload = partial(run.host.upload, slots[artifact.slot_id], artifact, tried_before)
            perform(run, Call(Kind.FILE, name, f"file:{name}", upload, artifact=artifact, needs=0))
        return settled

    def _place(self, files: Iterable[Attached]) -> dict[str, Artifact]:
        placed, outputs, now = dict(self._pinned), self._dispatch.outputs, self._run.host.now()
        latest = {each.name: each for each in files if each.name not in placed}
        for name, sha256, size, media_type in latest.values():
            taken, used = list(placed.values()), {each.slot_id for each in placed.values()}
            free = [slot for slot in self._dispatch.slots if slot.slot_id not in used]
            try:
                check_file(outputs, taken, name, media_type, size)
                slot = choose_slot(free, name, media_type, size, now)
            except BrokenLimit as limit:
                raise Fail("output_rejected", str(limit)) from None
            filename = safe_filename(name, [each.filename for each in taken])
            placed[name] = Artifact(slot.slot_id, slot.asset_id, sha256, size, filename, media_type)
        return placed


def _open(content: object) -> IO[bytes]:
    if isinstance(content, Path):
        if not content.is_file():
            raise Misuse(
                f"There is no file at {content}. If a step wrote it, attach it in that same step: a replay "
                "puts back only what is in task.tmp, within a limit, and with autosave=False nothing."
            )
        return content.open("rb")
    if isinstance(content, str):
        return io.BytesIO(content.encode(errors="replace"))
    if isinstance(content, bytes | bytearray | memoryview):
        return io.BytesIO(content)
    raise Misuse(f"attach takes bytes, text or a pathlib.Path, not {type(content).__name__}")
