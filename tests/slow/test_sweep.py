"""Every call of a clean run is broken in turn, in every way. CI breaks one call of each kind, in one way."""

import re
from pathlib import Path

import pytest

from tests.world import Fault, sweep

ONE_WIRE = [(story, wire, eager) for story, wire, eager in sweep.SWEEPS if wire == "finch_v2"]


@pytest.mark.parametrize(("story", "wire", "eager"), ONE_WIRE)
def test_a_paid_call_survives_one_kind_of_fault_at_each_kind_of_call(story, wire, eager):
    points = {fault: sweep.fault_points(story, wire, eager, fault) for fault in Fault}
    assert all(points.values())
    calls = sweep.clean_calls(story, wire, eager)
    for index in {repr(calls[index]): index for index in points[Fault.ERROR]}.values():
        faults = [fault for fault in Fault if index in points[fault]]
        sweep.strike(story, wire, eager, faults[index % len(faults)], index)


@pytest.mark.parametrize(("story", "wire", "eager"), sweep.OUTAGES)
def test_no_step_runs_twice_through_the_longest_outage_from_each_kind_of_call(story, wire, eager):
    calls = sweep.clean_calls(story, wire, eager)
    points = sweep.outage_points(story, wire, eager)
    last_of_its_kind = {(calls[index].service, calls[index].operation): index for index in points}
    assert last_of_its_kind
    for index in last_of_its_kind.values():
        sweep.black_out(story, wire, eager, max(sweep.OUTAGE_SECONDS), index)


@pytest.mark.long
@pytest.mark.parametrize("fault", Fault)
@pytest.mark.parametrize(("story", "wire", "eager"), sweep.SWEEPS)
def test_a_paid_call_survives_a_fault_at_each_of_its_calls(story, wire, eager, fault):
    points = sweep.fault_points(story, wire, eager, fault)
    assert points
    for index in points:
        sweep.strike(story, wire, eager, fault, index)


@pytest.mark.long
@pytest.mark.parametrize("seconds", sweep.OUTAGE_SECONDS)
@pytest.mark.parametrize(("story", "wire", "eager"), sweep.OUTAGES)
def test_no_step_runs_twice_through_an_outage_from_any_call(story, wire, eager, seconds):
    points = sweep.outage_points(story, wire, eager)
    assert points
    for index in points:
        sweep.black_out(story, wire, eager, seconds, index)


def test_the_docs_give_the_count_of_fault_points():
    count = sum(len(sweep.fault_points(*each, fault)) for each in sweep.SWEEPS for fault in Fault)
    count += len(sweep.OUTAGE_SECONDS) * sum(len(sweep.outage_points(*each)) for each in sweep.OUTAGES)
    page = (Path(__file__).parents[2] / "docs/tasks.md").read_text(encoding="utf-8")
    assert re.findall(r"([\d,]+) fault points", page) == [f"{count:,}"]
