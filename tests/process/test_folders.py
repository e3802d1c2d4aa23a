"""Each order finds HOME and the temporary folder as the import left them, and nothing else is touched."""

import os
import shutil

import pytest

from finch_agent.sandbox.child import folders
from finch_agent.sandbox.child.folders import Changed, Folders, on_lambda

LAMBDA = {"AWS_LAMBDA_INITIALIZATION_TYPE": "on-demand", "LAMBDA_TASK_ROOT": "/var/task"}


def contents(folder):
    def content(path):
        return str(path.readlink()) if path.is_symlink() else path.is_file() and path.read_bytes()

    return {
        str(each.relative_to(folder)): (each.lstat().st_mode, content(each)) for each in folder.rglob("*")
    }


def imported(ours, and_its_neighbours=False):
    (kept := Folders(ours, and_its_neighbours)).restore()
    (ours / "home/.tool").mkdir()
    (ours / "home/.tool/settings").write_text("plain")
    (ours / "home/link").symlink_to(".tool")
    (ours / "tmp/index").write_text("empty")
    kept.note()
    return kept


def test_a_link_is_never_followed_and_a_neighbour_never_touched(tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "settings").write_text("the developer's")
    kept, before = imported(ours := tmp_path / "ours"), contents(tmp_path)
    shutil.rmtree(ours / "home/.tool")
    (ours / "tmp/index").unlink()
    for name, target in {
        "home/.tool": outside,
        "tmp/new": outside,
        "tmp/index": outside / "settings",
    }.items():
        (ours / name).symlink_to(target)
    kept.restore()
    assert contents(tmp_path) == before


def locks_a_folder(ours):
    (ours / "tmp/a/b").mkdir(parents=True)
    (ours / "tmp/a/b/passport").write_text("private")
    (ours / "tmp/a/b").chmod(0)


def digs_deep(ours):
    folder = os.open(ours / "tmp", os.O_RDONLY)
    for _ in range(1200):
        os.mkdir("deeper", dir_fd=folder)
        above, folder = folder, os.open("deeper", os.O_RDONLY, dir_fd=folder)
        os.close(above)
    os.close(folder)


CHANGES = {
    "folders too deep for a path": digs_deep,
    "a new file": lambda ours: (ours / "home/.tool/passport").write_text("private"),
    "a longer file": lambda ours: (ours / "tmp/index").write_text("empty, and private"),
    "a file of the same length": lambda ours: (ours / "tmp/index").write_text("Ada's"),
    "a file's rights": lambda ours: (ours / "tmp/index").chmod(0o400),
    "a removed HOME": lambda ours: shutil.rmtree(ours / "home"),
    "everything removed": shutil.rmtree,
    "a folder for a file": lambda ours: [(ours / "tmp/index").unlink(), (ours / "tmp/index").mkdir()],
    "a link's target": lambda ours: [(ours / "home/link").unlink(), (ours / "home/link").symlink_to("Ada")],
    "a named pipe": lambda ours: os.mkfifo(ours / "tmp/pipe"),
    "a locked folder": locks_a_folder,
}


@pytest.mark.parametrize("change", CHANGES)
def test_an_orders_change_is_undone(tmp_path, change):
    kept = imported(ours := tmp_path / "ours")
    before = contents(ours)
    CHANGES[change](ours)
    kept.restore()
    assert contents(ours) == before


def test_downloads_in_the_cache_outlast_an_order_and_an_import(tmp_path):
    kept = imported(ours := tmp_path / "ours")
    (ours / "home/.cache").mkdir()
    (ours / "home/.cache/model").write_text("weights")
    kept.restore()
    Folders(ours, and_its_neighbours=False).restore()
    assert set(contents(ours)) == {"home", "home/.cache", "home/.cache/model", "tmp"}


def test_a_change_to_a_file_that_is_too_large_to_copy_is_noticed(tmp_path, monkeypatch):
    monkeypatch.setattr(folders, "MAX_COPIED_BYTES", 4)
    kept = imported(ours := tmp_path / "ours")
    kept.restore()
    (ours / "tmp/index").write_text("private")
    with pytest.raises(Changed, match="index"):
        kept.restore()


def test_on_lambda_the_rest_of_tmp_is_swept_too_but_for_the_packages(tmp_path):
    for name in ("finch-packages/numpy", "finch-earlier/home"):
        (tmp_path / name).mkdir(parents=True)
    kept = imported(tmp_path / "ours", and_its_neighbours=True)
    (tmp_path / "made-at-import").write_text("plain")
    kept.note()
    (tmp_path / "passport").write_text("private")
    kept.restore()
    assert {each.name for each in tmp_path.iterdir()} == {"ours", "finch-packages", "made-at-import"}
    assert (tmp_path / "finch-packages/numpy").is_dir()


@pytest.mark.parametrize(
    ("variables", "file", "expected"),
    [
        (LAMBDA, "/opt/python/finch_agent/x.py", True),
        (LAMBDA, "/home/me/project/layers/runtime/finch_agent/x.py", False),
        (LAMBDA | {"LAMBDA_TASK_ROOT": "/home/me/project"}, "/opt/python/finch_agent/x.py", False),
        ({}, "/opt/python/finch_agent/x.py", False),
    ],
)
def test_an_emulator_is_not_taken_for_lambda(variables, file, expected):
    assert on_lambda(variables, file) is expected
