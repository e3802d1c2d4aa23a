"""Finch and the buyer see a frozen call through. Its own release did the same, to say how it ends."""

from tests.world.finch import TERMINAL


def see_through(world, writer, call):
    """`call` has Finch's `requests`, all of which it repeats, and a task's `task_id`."""
    if call["task_id"]:
        replies = [_finish_task(world, call["task_id"])]
        assert world.dispatch(call["requests"][0]).json["merchant_task_id"] == call["task_id"]
        world.run()
    else:
        world.clock.sleep(30)  # a dead claim's lease
        replies = [world.dispatch(request).json for request in call["requests"]]
    return {"replies": [_seen_by_buyer(world, reply) for reply in replies], "work": writer.worked}


def _finish_task(world, task_id):
    while (snapshot := world.poll(task_id).json)["status"] not in TERMINAL:
        asked = [question["id"] for question in snapshot.get("questions", [])]
        if asked and asked != ["notes"]:  # which is left to time out
            assert world.answer(task_id, "answered now").status == 202
        world.run(60)
    return world.ending(task_id)


def _seen_by_buyer(world, reply):
    world.finch.verify_artifacts(reply)
    parts = reply.get("message", {}).get("content", [])
    return {
        "status": reply["status"],
        "text": [" ".join(part["text"].split()) for part in parts],
        "questions": reply.get("questions", []),
        "error": reply.get("error", {}).get("code"),
        "files": {
            each["filename"]: world.finch.puts[each["asset_id"]][-1].decode()
            for each in reply.get("artifacts", [])
        },
    }
