"""The archive that carries a large agent's packages. finch_agent/sandbox/child/archive.py unpacks it."""

import hashlib
import shutil
import stat
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:  # plain `sam build` runs with nothing installed
    import boto3


class Archive(NamedTuple):
    path: Path

    @property
    def sha256(self) -> str:
        return self.path.stem

    @property
    def key(self) -> str:
        return f"packages/{self.sha256}"

    def upload(self, session: "boto3.Session", bucket: str) -> None:
        """Does nothing if it is there already, as it is after a change to the agent's code alone."""
        s3, size = session.client("s3"), self.path.stat().st_size
        there = s3.list_objects_v2(Bucket=bucket, Prefix=self.key).get("Contents", [])
        if (self.key, size) not in [(each["Key"], each["Size"]) for each in there]:
            print(f"Uploading the agent's packages, {size / 2**20:.0f} MB.", flush=True)
            with self.path.open("rb") as file:  # upload_file would hide botocore's error in one of its own
                s3.upload_fileobj(file, bucket, self.key)


def pack(folder: Path, into: Path) -> Archive:
    """The same files give the same bytes: no date, owner or order of this machine's gets in."""
    into.mkdir(parents=True, exist_ok=True)
    unnamed = into / "unnamed"
    # Level 4 is 3% larger than the default, and much quicker.
    with zipfile.ZipFile(unnamed, "w", zipfile.ZIP_DEFLATED, compresslevel=4) as archive:
        for path in sorted(path for path in folder.rglob("*") if path.is_file()):
            name = path.relative_to(folder).as_posix()
            with path.open("rb") as source, archive.open(name, "w", force_zip64=True) as sink:
                shutil.copyfileobj(source, sink, 2**20)
            archive.getinfo(name).external_attr = (stat.S_IFREG | readable(path.stat().st_mode)) << 16
    with unnamed.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return Archive(unnamed.replace(into / f"{digest}.zip"))


def readable(mode: int) -> int:
    """Lambda runs as another user than the one who owns the files."""
    return 0o755 if mode & stat.S_IXUSR else 0o644
