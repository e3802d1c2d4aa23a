"""Every call of a clean run is broken in turn, in every way. CI breaks one call of each kind, in one way."""

import re
from pathlib import Path

import pytest

from tests.world import Fault, sweep

ONE_WIRE = [play for play in sweep.SWEEPS if play.wire == "finch_v2" and not play.wait_seconds]
IN_PLACE = sweep.Play(sweep.task, wait_seconds=sweep.IN_PLACE)


@pytest.mark.parametrize("play", ONE_WIRE, ids=str)
def test_a_paid_call_survives_one_kind_of_fault_at_each_kind_of_call(play):
    points = {fault: sweep.fault_points(play, fault) for fault in Fault}
    assert all(points.values())
    calls = sweep.clean_calls(play)
    for index in {repr(calls[index]): index for index in points[Fault.ERROR]}.values():
        faults = [fault for fault in Fault if index in points[fault]]
        sweep.strike(play, faults[index % len(faults)], index)


@pytest.mark.parametrize("play", [play for play in sweep.OUTAGES if not play.wait_seconds], ids=str)
def test_no_step_runs_twice_through_the_longest_outage_from_each_kind_of_call(play):
    calls = sweep.clean_calls(play)
    points = sweep.outage_points(play)
    last_of_its_kind = {(calls[index].service, calls[index].operation): index for index in points}
    assert last_of_its_kind
    for index in last_of_its_kind.values():
        sweep.black_out(play, max(sweep.OUTAGE_SECONDS), index)


def test_a_paid_call_survives_a_fault_at_each_call_of_a_worker_that_waits_in_place():
    calls = sweep.clean_calls(IN_PLACE)
    asks = next(index for index, call in enumerate(calls) if call.writes("asked"))
    goes_on = next(
        index for index, call in enumerate(calls) if index > asks and call.operation == "PutObject"
    )
    points = [index for index in sweep.outage_points(IN_PLACE) if asks <= index < goes_on]
    for index in points:
        faults = [fault for fault in Fault if sweep.can_strike(fault, calls[index])]
        sweep.strike(IN_PLACE, faults[index % len(faults)], index)
    sweep.black_out(IN_PLACE, 60, points[-1])


@pytest.mark.parametrize("play", [play for play in sweep.SWEEPS if play.wait_seconds], ids=str)
def test_the_stories_that_wait_in_place_need_one_worker(play):
    assert sum(call[:3] == ("worker", "dynamodb", "Query") for call in sweep.clean_calls(play)) == 1


@pytest.mark.long
@pytest.mark.parametrize("fault", Fault)
@pytest.mark.parametrize("play", sweep.SWEEPS, ids=str)
def test_a_paid_call_survives_a_fault_at_each_of_its_calls(play, fault):
    points = sweep.fault_points(play, fault)
    assert points
    for index in points:
        sweep.strike(play, fault, index)


@pytest.mark.long
@pytest.mark.parametrize("seconds", sweep.OUTAGE_SECONDS)
@pytest.mark.parametrize("play", sweep.OUTAGES, ids=str)
def test_no_step_runs_twice_through_an_outage_from_any_call(play, seconds):
    points = sweep.outage_points(play)
    assert points
    for index in points:
        sweep.black_out(play, seconds, index)


def test_the_docs_give_the_count_of_fault_points():
    count = sum(len(sweep.fault_points(each, fault)) for each in sweep.SWEEPS for fault in Fault)
    count += len(sweep.OUTAGE_SECONDS) * sum(len(sweep.outage_points(each)) for each in sweep.OUTAGES)
    page = (Path(__file__).parents[2] / "docs/evidence.md").read_text(encoding="utf-8")
    assert re.findall(r"([\d,]+) fault points", page) == [f"{count:,}"]
