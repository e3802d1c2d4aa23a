"""Keys that change while a task runs."""

import dataclasses
import json
import secrets

import pytest

from finch_devkit.simulator import Finch, Violation
from tests.races.rig import PATIENCE, running
from tests.stack.stand_in import eventually


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with running(tmp_path_factory.mktemp("marks")) as rig:
        yield rig


def change_keyring(rig, change):
    client, name = rig.stack.client("secretsmanager"), rig.stack.variables("poll")["FINCH_KEYRING"]
    keyring = json.loads(client.get_secret_value(SecretId=name)["SecretString"])
    change(keyring)
    client.put_secret_value(SecretId=name, SecretString=json.dumps(keyring))


def rotate(rig, key_id):
    """Adds a revision with new secrets, and returns what Finch then holds."""
    key = {name: secrets.token_urlsafe(32) for name in ("request_secret", "callback_secret")}

    def add(keyring):
        keyring["last_revision"] += 1
        entry = {"revision": keyring["last_revision"], "key_id": key_id, **key}
        keyring["revisions"].append(keyring["revisions"][0] | entry)

    change_keyring(rig, add)
    return dataclasses.replace(rig.stack.ready, key_id=key_id, **key)


def once_known(call):
    """A warm function fetches the keyring again at a bounded rate, so a new key may meet a 401 at first."""

    def attempt():
        try:
            return call() or True
        except Violation as violation:
            assert violation.exchange.status == 401
            return None

    return eventually(attempt, PATIENCE)


def test_a_task_keeps_its_callback_secret_through_a_rotation_and_answers_to_the_new_request_secret(rig):
    with Finch(rig.stack.ready) as before:
        task = before.task("one_question")
        task.wait("input_required", timeout=PATIENCE)
        with Finch(rotate(rig, rig.stack.ready.key_id)) as after:
            before.signer.request_key = after.signer.request_key
            once_known(task.poll)
            rig.stack.restart()  # Only a sender that knows the new secret could use it by mistake.
            task.answer("formal")
            assert rig.settle(task).text == "formal"
            newer = after.task("slow_ending")
            rig.open(newer, "return")
            assert rig.settle(newer).status == "completed"


def test_another_key_cannot_see_or_cancel_a_task(rig):
    with Finch(rig.stack.ready) as owner:
        task = owner.task("one_question")
        task.wait("input_required", timeout=PATIENCE)
        with Finch(rotate(rig, "finch.agenton.another")) as other:
            rig.stack.restart()
            url, body = task.url, {"protocol_version": "2.0", "reason": "buyer_requested"}
            for request in (("GET", url), ("POST", f"{url}/cancel", body)):
                signed = other.signer.sign(*request, headers={"Idempotency-Key": "one"})
                assert other.client.send(signed).status == 404
        task.answer("formal")
        assert rig.settle(task).text == "formal"


def test_callbacks_wait_for_a_revision_that_was_removed_and_never_use_another(rig):
    with Finch(rotate(rig, rig.stack.ready.key_id)) as finch:
        rig.stack.restart()
        task, removed = finch.task("slow_ending"), []
        task.wait_for_callback("working")
        change_keyring(rig, lambda keyring: removed.append(keyring["revisions"].pop()))
        rig.stack.restart()
        rig.open(task, "return")
        eventually(lambda: rig.record(task)["refusals"] or finch.violations, PATIENCE)
        assert (task.callbacks[-1].status, finch.violations) == ("working", [])
        change_keyring(rig, lambda keyring: keyring["revisions"].extend(removed))
        rig.stack.restart()
        assert rig.settle(task).status == "completed"
