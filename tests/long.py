"""CI runs one test of each behaviour. The repeats are marked `long`, and `make test-long` runs those."""

import pytest


def long_except(cases, *kept):
    """For `parametrize`: every case, marked `long` unless it is one of those kept for CI."""
    cases = list(cases)
    assert all(each in cases for each in kept), f"{kept} are not all among {cases}"
    return [each if each in kept else _long(each) for each in cases]


def _long(case):
    values = case if isinstance(case, tuple) else (case,)
    return pytest.param(*values, marks=pytest.mark.long)
