import json
from pathlib import Path

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from finch_agent.protocol.refusals import Refusal
from finch_agent.protocol.signing import Message, Proof, read_proof, sign, signature
from finch_agent.protocol.wire import Wire

VECTORS = json.loads((Path(__file__).parents[1] / "wire/signing-vectors.json").read_text())
NOW = 1_798_200_000
HEADERS = {
    "x-platform-key-id": ["key"],
    "x-platform-timestamp": [str(NOW)],
    "x-platform-nonce": ["abc"],
    "x-platform-signature": ["v1=" + "0" * 64],
}
unhurried = settings(deadline=None)
keys = st.binary(min_size=32, max_size=32)
messages = st.builds(Message, st.sampled_from(["GET", "POST"]), st.text(), st.binary())


@pytest.mark.parametrize("vector", VECTORS, ids=lambda v: f"{v['wire']} {v['path_with_query']}")
def test_signing_vector(vector):
    key = Wire(vector["wire"]).key(vector["displayed_secret"])
    message = Message(vector["method"], vector["path_with_query"], vector["body_utf8"].encode())
    assert signature(key, message, vector["timestamp"], vector["nonce"]) == vector["signature"]


@unhurried
@given(keys, messages, keys, messages)
def test_a_proof_holds_for_its_own_key_and_message_only(key, message, other_key, other_message):
    assume(key != other_key and message != other_message)
    proof = Proof("key", "1", "n", signature(key, message, "1", "n"))
    assert proof.holds(key, message)
    assert not proof.holds(other_key, message)
    assert not proof.holds(key, other_message)
    assert not Proof("key", "2", "n", proof.signature).holds(key, message)
    assert not Proof("key", "1", "m", proof.signature).holds(key, message)


@unhurried
@given(keys, messages, st.binary(min_size=24, max_size=24))
def test_nothing_that_we_sign_is_accepted_as_a_request(key, message, entropy):
    ours = sign("key", key, message, NOW, entropy)
    reflected = {name.lower().replace("agent", "platform"): [value] for name, value in ours.items()}
    assert len(ours["X-Agent-Nonce"]) == 64
    with pytest.raises(Refusal, match="one of ours"):
        read_proof(reflected, NOW)


@pytest.mark.parametrize("skew", [-300, 300])
def test_skew_of_five_minutes_is_allowed(skew):
    assert read_proof(HEADERS, NOW + skew).nonce == "abc"


@pytest.mark.parametrize("skew", [-301, 301])
def test_more_skew_is_refused(skew):
    with pytest.raises(Refusal, match="from our clock"):
        read_proof(HEADERS, NOW + skew)


@pytest.mark.parametrize(
    ("name", "values", "cause"),
    [
        ("nonce", [], "missing"),
        ("nonce", ["a", "a"], "repeated"),
        ("nonce", ["a\nb"], "malformed"),
        ("timestamp", ["１７９８２０００００"], "malformed"),
        ("timestamp", [f"{NOW}.0"], "malformed"),
        ("signature", ["v1=" + "A" * 64], "malformed"),
    ],
)
def test_a_bad_header_is_named(name, values, cause):
    with pytest.raises(Refusal, match=f"(?i){name} header is {cause}"):
        read_proof(HEADERS | {f"x-platform-{name}": values}, NOW)


def test_a_finch_v2_secret_of_another_form_is_refused():
    with pytest.raises(ValueError, match="43 Base64URL"):
        Wire.FINCH_V2.key("a" * 42 + "+")
