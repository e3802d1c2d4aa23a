"""Agents too large for a layer, through `make deploy` onto MiniStack with IAM enforced.

One has litellm, pandas and matplotlib. The other, which builds far sooner, has only a large file.
"""

import os
import re
from pathlib import Path

import pytest

from finch_devkit.operate import read_stack
from finch_devkit.project.build.artifacts import LAMBDA_BYTES, size_of
from finch_devkit.simulator import Attachment, Refused
from tests.deploy.ministack import adapt
from tests.deploy.projects import attempt, make_project, run, with_this_venv
from tests.deploy.test_deploy import PATIENCE, published
from tests.long import long_except
from tests.tools import ROOT, tool

AGENT = Path(__file__).with_name("large")
TRIES = 5


with_packages = pytest.mark.parametrize("project", long_except(["packages"]), indirect=True)


@pytest.fixture(scope="module", params=long_except(["file", "packages"], "file"))
def project(request, tmp_path_factory):
    tool("sam")
    folder = tmp_path_factory.mktemp("large") / "my agent"
    if request.param == "packages":
        return adapt(make_project(folder, AGENT))
    with (make_project(folder, ROOT / "agent") / "agent/weights.bin").open("wb") as weights:
        weights.truncate(LAMBDA_BYTES)
    return adapt(folder)


@pytest.fixture(scope="module")
def name(project):
    return project.parent.name


@pytest.fixture(scope="module")
def deployed(aws, project, name):
    return run(*with_this_venv(project), "deploy", f"STACK={name}", cwd=project)


@pytest.fixture(scope="module")
def finch(deployed, project, name):
    with published(project, name) as finch:
        yield finch


def test_the_layers_fit_and_the_packages_are_in_the_bucket(deployed, project, aws, name):
    assert "The built agent imports" in deployed
    print(*re.findall(r"(?m)^The (?:layers|built) .*", deployed), sep="\n")
    assert size_of(project / ".aws-sam/build") < LAMBDA_BYTES
    (archive,) = (project / ".aws-sam/packages").iterdir()
    bucket = read_stack(name).outputs["BucketName"]
    stored = aws.client("s3").head_object(Bucket=bucket, Key=f"packages/{archive.stem}")
    assert stored["ContentLength"] == archive.stat().st_size


def test_sam_alone_cannot_deploy_that_build(deployed, project):
    options = ("--stack-name", "bare", "--s3-prefix", "large", "--no-confirm-changeset")
    refused = attempt(tool("sam"), "deploy", *options, cwd=project)
    assert refused.returncode != 0
    assert "Run `make deploy`" in refused.stdout


def test_health_is_ready_from_a_cold_start(finch, aws, name):
    try:
        finch.health()
    except Refused:
        group = read_stack(name).outputs["LogGroupName"]
        pytest.fail(
            str(aws.client("logs").filter_log_events(logGroupName=group, filterPattern="cause")["events"])
        )


@with_packages
def test_a_task_delivers_a_pdf_chart(finch):
    task = finch.task("Chart this.", Attachment(b"month,sold\nMay,3\nJune,4\n", "text/csv"))
    ending = task.wait_for_callback(timeout=2 * PATIENCE)
    assert (ending.status, ending.text) == ("completed", "7 sold.")
    assert [file.read()[:5] for file in ending.files] == [b"%PDF-"]


@with_packages
def test_a_turn_is_answered(finch):
    # On a busy machine, the start can outlast the first turns.
    replies = (finch.conversation().say("hello") for _ in range(TRIES))
    assert next(reply for reply in replies if reply.status == "completed").text == "You said hello"


@with_packages
def test_direct_fetches_the_archive_with_its_own_role_and_runs_a_packages_program(finch):
    # MiniStack's functions share one /tmp.
    shared = Path(os.environ["AWS_CA_BUNDLE"]).parents[1]
    (shared / "finch-packages").rename(shared / "set-aside")
    (pinned,) = re.findall(r"(?m)^numpy==(\S+)", (AGENT / "requirements.txt").read_text())
    for _ in range(TRIES):
        try:
            assert finch.direct.call({}) == {"text": pinned}
            return
        except Refused as refused:
            assert refused.code == "deadline_exceeded"
    pytest.fail("It never started.")
