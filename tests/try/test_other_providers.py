"""`finch-agent try` as the buyer of somebody else's provider."""

import json
import uuid

import pytest
from click.testing import CliRunner

from finch_devkit.buyer import provider as finding
from finch_devkit.buyer import session
from finch_devkit.cli import main, try_
from tests.check.provider import Provider
from tests.check.test_liberties import LEGACY, LIBERTIES
from tests.tools import free_port


@pytest.fixture
def buy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(try_, "interrupt_on_termination", lambda: None)
    monkeypatch.setattr(session, "POLL_SECONDS", 0.05)

    def run(habits, *arguments, input="large\n", wire="finch_v2", **ready):
        with Provider(*habits, wire=wire) as provider:
            (tmp_path / "other.json").write_text(json.dumps(provider.ready() | ready))
            command = ["try", "--ready-file", "other.json", *arguments, "go"]
            result = CliRunner().invoke(main, command, input=input, catch_exceptions=False)
        result.dispatches = provider.workshop.dispatches
        return result

    return run


@pytest.mark.parametrize(("wire", "liberties"), [("finch_v2", LIBERTIES), ("agenton_v0", LEGACY)])
@pytest.mark.parametrize(
    ("mode", "habits", "warned"),
    [
        ("conversation", [], "no completed_at"),
        ("task", [], "no poll_after_ms"),
        ("task", ["no callbacks"], "one snapshot sequence"),
    ],
)
def test_it_warns_once_of_a_liberty_and_goes_on(buy, wire, liberties, mode, habits, warned):
    result = buy([*liberties, *habits], "--mode", mode, wire=wire)
    assert (result.exit_code, result.stdout) == (0, "How large?\nI count things.\n"), result.stderr
    warnings = [line for line in result.stderr.splitlines() if line.startswith("Warning")]
    assert f"Warning: {LIBERTIES[warned]} Finch accepts that." in warnings
    assert len(warnings) == len(set(warnings))


def test_a_cancel_is_confirmed_though_its_reply_has_a_sequence(buy):
    result = buy(["sequence in a cancel's reply"], "--mode", "task", input="")
    assert "Canceled." in result.stderr and "may still be running" not in result.stderr


def test_what_finch_refuses_still_stops_it(buy):
    result = buy([*LIBERTIES, "null field"])
    assert result.exit_code == 1 and "has a null 'artifacts'" in result.stderr


def test_our_own_agent_may_take_no_liberty(buy, tmp_path):
    result = buy(["no completed_at"], agent_dir=str(tmp_path))
    assert result.exit_code == 1 and "has no 'completed_at'" in result.stderr


def test_an_offer_with_no_id_is_not_sent_under_anothers(buy, tmp_path):
    other, offer = str(uuid.uuid4()), '[[offer]]\nmode = "conversation"\nprice = 1\n'
    (tmp_path / "listing.toml").write_text(f'{offer}name = "Old"\nid = "{other}"\n{offer}name = "New"\n')
    result = buy(["has no such Offer"], "--offer", "New", agent_dir=str(tmp_path))
    assert result.dispatches[0]["offer_id"] != other
    assert result.exit_code == 1 and "make that the id of 'New'" in result.stderr


def test_a_public_url_lets_a_far_provider_deliver_a_file(buy, tmp_path, monkeypatch):
    monkeypatch.setattr(finding, "is_local", lambda ready: False)
    assert "With no --public-url" in buy([]).stderr
    origin = f"http://127.0.0.1:{(port := free_port())}"
    assert buy([], "--mode", "task", "--public-url", f"{origin}/", "--port", str(port)).exit_code == 0
    assert (tmp_path / ".finch" / "files" / "count.bin").read_bytes() == b"1, 2, 3"
    # A name that differs from the port's own, to see which of the two the provider is told.
    (sent, _) = buy([], "--public-url", f"https://localhost:{port}", "--port", str(port)).dispatches
    assert sent["callback"]["url"].startswith(f"https://localhost:{port}/callbacks/")
