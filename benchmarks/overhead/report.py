"""The figures, beside their targets."""

from collections.abc import Mapping
from typing import NamedTuple

from rich.table import Table

TARGETS = {
    "saved_call_cpu_vs_dbos": 1.0,
    "replays_typical_order": 0,
    "usd_typical_order": 0.013,
    "answer_to_model_call_seconds": 0.5,
    "saved_peak_vs_unsaved": 1.5,
    "cold_agent_vs_floor": 1.1,
    "warm_agent_vs_cold": 0.05,
    "aws_calls_saved_call": 1.2,
    "tenfold_paused_growth": 12,
    "tenfold_order_growth": 12,
    "cold_poll_vs_floor": 1.15,
    "cold_turn_vs_floor": 1.35,
    "cold_turn_vs_usual": 0.35,
    "warm_vs_floor": 1.5,
    "warm_turn_vs_floor": 3,
    "aws_calls_refused": 0,
    "aws_calls_poll": 2,
    "aws_calls_turn": 3,
    "aws_calls_accept": 3,
    "peak_mb": 100,
    "usd_per_turn": 0.00001,
    "usd_per_task": 0.00025,
    "usd_idle_month": 3,
    "tenfold_growth": 11,
    "cancel_step_seconds": 3,
    "cancel_thread_seconds": 3,
}


class Findings(NamedTuple):
    """Of one group of measures: the keys for latest.json, and what stands behind them."""

    figures: dict[str, float]
    table: Table


def summary(figures: Mapping[str, float]) -> Table:
    table = Table("Key", "Measured", "At most", "")
    for key, target in TARGETS.items():
        if key in figures:
            table.add_row(
                key, f"{figures[key]:.4g}", f"{target:g}", "met" if figures[key] <= target else "MISSED"
            )
        else:
            table.add_row(key, "", f"{target:g}", "not run")
    table.add_section()
    for key, figure in figures.items():
        if key not in TARGETS:
            table.add_row(key, f"{figure:.4g}")
    return table
