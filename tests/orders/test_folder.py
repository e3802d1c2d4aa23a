"""The folder that an order is exported to."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

from finch_devkit.testing.exports.folder import read_export


def test_a_saved_calls_file_is_named_after_it_in_any_script(tmp_path):
    earlier = shutil.copytree(Path(__file__).parents[1] / "formats/690d5f3/export", tmp_path / "earlier")
    order = json.loads((earlier / "order.json").read_bytes())
    order["saved"][6]["key"] = "step:票价"
    (earlier / "order.json").write_text(json.dumps(order))
    replace(read_export(earlier), folder=tmp_path).write()
    assert (tmp_path / "saved" / "007-step-PiaoJia.json").is_file()
