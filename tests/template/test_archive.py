"""An agent too large for a layer: what the build packs, and what the runtime makes of it."""

import io
import json
import os
import subprocess
import sys

import boto3
import pytest
from botocore.response import StreamingBody
from moto import mock_aws

from finch_agent.sandbox.child import archive as unpacking
from finch_agent.sandbox.child import packages
from finch_agent.storage.aws import Unavailable
from finch_devkit.problem import Problem
from finch_devkit.project.build import artifacts
from finch_devkit.project.build.archive import Archive
from tests.template.agents import build, files_in, wheel

ROOM = 50_000
KIT = {
    "kit/__init__.py": "def main(): print('ran')",
    "kit/weights.bin": b"w" * ROOM,
    "kit.pth": "kit_extras\n",
    "kit_extras/extra.py": "",
}


@pytest.fixture(autouse=True)
def small_lambda(monkeypatch, tmp_path):
    monkeypatch.setattr(artifacts, "SURELY_FITS_BYTES", ROOM)
    monkeypatch.setattr(artifacts, "_room", lambda root, python: ROOM)
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture
def sandbox(monkeypatch, tmp_path):
    """What `prepare` changes in this process is put back."""
    (folder := tmp_path / "sandbox").mkdir()
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("PATH", os.environ["PATH"])
    monkeypatch.setenv("PYTHONPATH", "")
    return folder


@pytest.fixture
def large(tmp_path):
    pins = wheel(tmp_path, KIT, "[console_scripts]\nkit = kit:main\n")
    layer = build(tmp_path, {"agent/app.py": "", "agent/requirements.txt": pins}, tmp_path / "archives")
    return layer, only_archive(tmp_path / "archives")


def only_archive(folder):
    (path,) = folder.iterdir()
    return Archive(path)


def serving(archive, keys):
    return lambda key, sink: keys.append(key) or sink.write(archive.path.read_bytes())


def test_an_agent_that_fits_has_no_archive_and_downloads_nothing(tmp_path, sandbox):
    pins = wheel(tmp_path, {"kit.py": "", "kit-1.0.data/scripts/kit": "#!/bin/sh\necho ran\n"})
    layer = build(tmp_path, {"agent/app.py": "", "agent/requirements.txt": pins}, tmp_path / "archives")
    assert not (tmp_path / "archives").exists()
    sys.path.insert(0, str(layer))
    packages.prepare(sandbox, None)
    assert subprocess.check_output(["kit"]) == b"ran\n"
    assert list(sandbox.iterdir()) == []


def test_plain_sam_is_told_what_to_run(tmp_path):
    with pytest.raises(Problem, match="Run `make deploy`"):
        build(tmp_path, {"agent/app.py": "", "agent/requirements.txt": wheel(tmp_path, KIT)})


def test_more_than_the_disk_holds_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(artifacts, "LARGEST_BYTES", ROOM)
    with pytest.raises(Problem, match="at most"):
        build(tmp_path, {"agent/app.py": "", "agent/big.bin": b"x" * ROOM}, tmp_path / "archives")


def test_a_change_to_the_code_alone_keeps_the_archive(large, tmp_path):
    layer, archive = large
    assert files_in(layer) == {"app.py"}
    again = build(tmp_path, {"agent/app.py": "CHANGED = 1"}, tmp_path / "later", out="again")
    assert only_archive(tmp_path / "later").sha256 == archive.sha256
    assert json.loads((again / artifacts.MANIFEST).read_text())["archive"] == archive.sha256


def test_the_agents_own_large_files_go_in_the_archive(tmp_path, sandbox):
    layer = build(tmp_path, {"agent/app.py": "", "agent/模型.bin": b"x" * ROOM}, tmp_path / "archives")
    assert files_in(layer) == set()
    sys.path.insert(0, str(layer))
    packages.prepare(sandbox, serving(archive := only_archive(tmp_path / "archives"), []))
    assert sys.path[1].endswith(archive.sha256)
    assert files_in(sandbox / sys.path[1]) == {"app.py", "模型.bin"}


def test_packages_are_unpacked_once_with_their_programs_and_pth_files(large, sandbox):
    (layer, archive), keys = large, []
    sys.path.insert(0, str(layer))
    packages.prepare(sandbox, serving(archive, keys))
    packages.prepare(sandbox, serving(archive, keys))
    assert keys == [archive.key]
    home = sandbox / "finch-packages" / archive.sha256
    assert (sys.path[1], sys.path[-1]) == (str(home), str(home / "kit_extras"))
    assert os.access(home / "bin/kit", os.X_OK)
    assert os.environ["PATH"].startswith(f"{home}/bin:")
    assert subprocess.check_output([sys.executable, home / "bin/kit"]) == b"ran\n"


def test_other_bytes_are_never_unpacked(large, sandbox):
    with pytest.raises(Unavailable, match="is not what was built"):
        unpacking.unpacked(
            large[1].sha256, sandbox, lambda key, sink: sink.write(large[1].path.read_bytes() + b"!")
        )
    assert files_in(sandbox) == {"finch-packages/lock"}


def test_an_unpacking_that_was_cut_short_is_done_again(large, sandbox, monkeypatch):
    def half(file, folder):
        (folder / "kit").mkdir(parents=True)
        (folder / "stray").touch()
        raise KeyboardInterrupt

    archive = large[1]
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(unpacking, "_extract", half)
        unpacking.unpacked(archive.sha256, sandbox, serving(archive, []))
    assert files_in(unpacking.unpacked(archive.sha256, sandbox, serving(archive, []))) == {*KIT, "bin/kit"}


@pytest.fixture
def session():
    with mock_aws():
        session = boto3.Session("testing", "testing", region_name="us-east-1")
        session.client("s3").create_bucket(Bucket="stack")
        yield session


def test_it_is_uploaded_once(large, session, capsys):
    for _ in range(2):
        large[1].upload(session, "stack")
    assert capsys.readouterr().out.count("Uploading") == 1
    unpacking.download({"s3": session.client("s3")}, "stack", large[1].key, sink := io.BytesIO())
    assert sink.getvalue() == large[1].path.read_bytes()


def test_a_broken_download_goes_on_from_where_it_stopped(session):
    def cut(parsed, **_):
        parsed["Body"] = StreamingBody(io.BytesIO(parsed["Body"].read()[:4]), parsed["ContentLength"])

    s3 = session.client("s3")
    s3.put_object(Bucket="stack", Key="packages/a", Body=b"0123456789")
    s3.meta.events.register("after-call.s3.GetObject", cut)
    unpacking.download({"s3": s3}, "stack", "packages/a", sink := io.BytesIO())
    assert sink.getvalue() == b"0123456789"


def test_a_missing_archive_is_our_trouble_and_not_the_agents(session):
    with pytest.raises(Unavailable, match="packages/a"):
        unpacking.download({"s3": session.client("s3")}, "stack", "packages/a", io.BytesIO())
