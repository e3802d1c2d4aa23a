"""No test may find real AWS credentials, or look for them. Random choices are fixed, or follow `--seed`."""

import gc
import os

import pytest
from hypothesis import settings

from finch_agent import Agent
from finch_agent.durable import divergence

for name in [name for name in os.environ if name.startswith("AWS_")]:
    del os.environ[name]
os.environ.update(
    AWS_ACCESS_KEY_ID="testing",
    AWS_SECRET_ACCESS_KEY="testing",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    AWS_EC2_METADATA_DISABLED="true",
    SAM_CLI_TELEMETRY="0",
)


def pytest_addoption(parser):
    parser.addoption("--seed", type=int, help="for the pairs of faults, the soak and Hypothesis")


@pytest.hookimpl(tryfirst=True)  # before Hypothesis reads its option
def pytest_configure(config):
    seed = config.getoption("--seed", None)
    settings.register_profile("seeded", derandomize=seed is None, database=None)
    settings.load_profile("seeded")
    if seed is not None:
        config.option.hypothesis_seed = seed


def pytest_collection_finish():
    gc.freeze()  # or each full collection walks every test and all that they import


def pytest_report_header(config):
    if (seed := config.getoption("--seed", None)) is not None:
        return f"seed: {seed}. To repeat this run: make test-long SEED={seed}"
    return None


@pytest.fixture
def agent(finch):
    """An empty agent, which the `finch` fixture runs."""
    finch.agent = Agent()
    return finch.agent


@pytest.fixture
def world(agent):
    """The same agent under the deployed handlers, for what happens between two steps of one run."""
    from tests.world import World  # it loads moto, which the tests that run in a subprocess do without

    with World(agent) as world:
        yield world


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(divergence, "STILL_SECONDS", 0.05)


@pytest.fixture
def seed(pytestconfig):
    given = pytestconfig.getoption("--seed")
    return 1 if given is None else given
