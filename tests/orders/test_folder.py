"""The folder that an order is exported to."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from finch_devkit.testing.exports.folder import read_export


def test_a_saved_calls_file_is_named_after_it_in_any_script(tmp_path):
    earlier = shutil.copytree(Path(__file__).parents[1] / "formats/690d5f3/export", tmp_path / "earlier")
    order = json.loads((earlier / "order.json").read_bytes())
    order["saved"][6]["key"] = "step:票价"
    (earlier / "order.json").write_text(json.dumps(order))
    replace(read_export(earlier), folder=tmp_path).write()
    assert (tmp_path / "saved" / "007-step-PiaoJia.json").is_file()


def test_an_export_holds_what_the_buyer_got_less_its_secrets(exported):
    export = read_export(exported("leak"))
    (part,), files = export.order["reply"]["content"], export.order["reply"]["files"]
    assert part == {"type": "text", "text": part["text"]}
    assert part["text"].startswith("About Plan leak") and part["text"].endswith(" with [secret]")
    assert [
        (each["name"], each["media_type"], export.file(each["sha256"]).read_text()[:5]) for each in files
    ] == [
        ("link.txt", "text/plain", "https"),
        ("note.txt", "text/plain", "Noted"),
    ]


@pytest.mark.parametrize("name", ["file", "wait"], ids=["failed after attaching a file", "canceled"])
def test_an_order_that_delivered_nothing_has_an_empty_reply(exported, name):
    assert read_export(exported(name)).order["reply"] == {"content": [], "files": []}
