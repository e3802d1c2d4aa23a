"""Today's commands open an earlier release's orders, exports and records of releases."""

import pytest

from tests.formats.account import UPLOADS, deployed, on_stack, read, run, stack_of
from tests.formats.orders import CODE, ORDERS, folder_of, known_part, read_order, read_releases, shown
from tests.formats.thaw import thawed

each_release = pytest.mark.parametrize("release", sorted({name.partition("/")[0] for name in ORDERS}))


@pytest.mark.parametrize("name", ORDERS)
def test_tasks_show_prints_all_that_it_printed_then(name):
    order = read_order(name)
    with thawed(order, None) as world, deployed(world, stack_of(CODE)):
        assert known_part(shown(order), order["shown"]) == order["shown"]


@each_release
def test_an_export_replays_with_no_work_done_again(release):
    name = f"{release}/completed"
    check_replay(folder_of(name) / "export", name)


@each_release
def test_a_stored_order_is_exported_and_replays(release, tmp_path):
    order = read_order(name := f"{release}/completed")
    with thawed(order, None) as world, deployed(world, stack_of(CODE)):
        on_stack("tasks", "export", order["task_id"], "--to", tmp_path)
    check_replay(tmp_path, name)


def check_replay(export, name):
    printed = run("replay", export, "--agent", folder_of(name) / "agent")
    (reply,) = read_order(name)["ending"]["replies"]
    assert reply["text"][0] in printed
    assert f"plan.md, {len(reply['files']['plan.md'])} bytes" in printed
    assert "by now" not in printed


@each_release
def test_releases_lists_each_record_and_rollback_knows_the_current_one(release):
    frozen = read_releases(folder_of(name := f"{release}/sleeping"))
    with thawed(read_order(name), None) as world, deployed(world, frozen["stack"]) as stack_id:
        for key, text in frozen["objects"].items():  # they are filed under the stack's ID, which moto chooses
            world.aws["s3"].put_object(
                Bucket=UPLOADS, Key=key.replace(frozen["stack_id"], stack_id), Body=text
            )
        listed = read("releases")["releases"]
        assert "already runs release 1" in on_stack("rollback", 1)
    current, *earlier = frozen["listed"]
    assert known_part(listed, frozen["listed"]) == [current | {"live_tasks": 1}, *earlier]
