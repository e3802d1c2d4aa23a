"""Files are streamed. `pytest -s` prints the figure."""

import hashlib
import random
import sys

import pytest

from finch_devkit.simulator import Attachment, Finch
from finch_devkit.stack import LocalStack
from tests.stack.stand_in import ROOT

MEBIBYTE = 2**20
APP = """
import hashlib, os, re
from pathlib import Path
from finch_agent import Agent

agent = Agent()

def status(pid, field):
    return int(re.search(field + r":\\s+(\\d+)", Path(f"/proc/{pid}/status").read_text())[1])

def peak():
    function = status(status(os.getppid(), "PPid"), "PPid")  # above the imported process and the nursery
    return 1024 * (status(os.getpid(), "VmHWM") + status(function, "VmHWM"))

@agent.task
def cut(task):
    before, hashes = peak(), []
    for n, file in enumerate(task.files):
        path = file.save(task.tmp / f"input-{n}")
        with path.open("r+b") as saved:
            hashes.append(hashlib.file_digest(saved, "sha256").hexdigest())
            saved.truncate(20 * 2**20)
    for n in range(len(task.files)):
        task.attach(f"cut-{n}.bin", task.tmp / f"input-{n}", "application/octet-stream")
    return {"before": before, "after": peak(), "hashes": hashes}
"""


def sha256(block, times):
    digest = hashlib.sha256()
    for _ in range(times):
        digest.update(block)
    return digest.hexdigest()


@pytest.mark.skipif(sys.platform != "linux", reason="it reads both processes' peaks from /proc")
def test_four_100_mib_inputs_and_four_20_mib_results_add_under_64_mb_to_the_workers_peak(tmp_path):
    (tmp_path / "app.py").write_text(APP)
    blocks = {tmp_path / f"{n}.bin": random.Random(n).randbytes(MEBIBYTE) for n in range(4)}
    try:
        for path, block in blocks.items():
            path.write_bytes(block * 100)
        with LocalStack(tmp_path, root=ROOT) as stack, Finch(stack.ready) as finch:
            task = finch.task(*(Attachment(path, "application/octet-stream") for path in blocks))
            ending = task.wait("completed", timeout=300, every=1)
    finally:
        for path in blocks:
            path.unlink(missing_ok=True)
    (report,) = ending.data
    assert report["hashes"] == [sha256(block, 100) for block in blocks.values()]
    assert [file.sha256 for file in ending.files] == [sha256(block, 20) for block in blocks.values()]
    added = report["after"] - report["before"]
    print(f"\nThe worker's peak grew by {added / 1e6:.1f} MB, from {report['before'] / 1e6:.1f} MB.")
    assert added < 64e6
