"""Returns a stack to an earlier release, by giving CloudFormation that release's template and parameters."""

import re
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise, takewhile

from botocore.exceptions import ClientError

from finch_agent.storage.aws import error_code
from finch_devkit.operate.deployed import DeployedStack
from finch_devkit.operate.releases.catalog import Catalog, Release
from finch_devkit.operate.releases.pruning import PACKAGES
from finch_devkit.operate.trouble import explained
from finch_devkit.problem import Problem

CAPABILITIES = ["CAPABILITY_IAM", "CAPABILITY_NAMED_IAM", "CAPABILITY_AUTO_EXPAND"]
BOUNDARY = "RoleBoundary"
MAKES_A_ROLE = re.compile(rb"AWS::IAM::Role\b|AWS::Serverless::")
POLL_SECONDS = 3
MAX_MISSES = 10


def previous(releases: list[Release]) -> Release | None:
    """The newest release before this one that failed no health check. Rolling back twice goes back two."""
    current = releases[-1]
    before = current.restores or current.number
    left = {earlier.number for earlier, later in pairwise(releases) if later.restores}
    candidates = (each for each in reversed(releases) if each.number < before and each.number not in left)
    worked = (each for each in candidates if each.healthy is not False)
    return next((each for each in worked if not _with_boundary_of(current, each).same_as(current)), None)


def choose(catalog: Catalog, number: int | None) -> Release:
    stack = catalog.stack
    if number is None:
        release = previous(catalog.releases)
    else:
        release = next((each for each in catalog.releases if each.number == number), None)
    if release is None:
        wanted = "earlier release that worked" if number is None else f"release {number}"
        raise Problem(f"{stack} has no {wanted}. `{stack.command('releases')}` lists what it has.")
    _refuse_to_lose_boundary(catalog, release)
    return _with_boundary_of(catalog.current, release)


def _with_boundary_of(current: Release, release: Release) -> Release:
    """The roles' permissions boundary belongs to the stack, and does not go back."""
    if BOUNDARY not in release.parameters:
        return release
    return replace(release, parameters=release.parameters | {BOUNDARY: current.parameters.get(BOUNDARY, "")})


def _refuse_to_lose_boundary(catalog: Catalog, release: Release) -> None:
    """A role of agent/resources.yaml has the boundary written into that release's template, or lacks it."""
    if catalog.current.parameters.get(BOUNDARY, "") in ("", release.parameters.get(BOUNDARY)):
        return
    s3 = catalog.stack.client("s3")
    with explained(f"read release {release.number}"):
        nested = [s3.get_object(Bucket=catalog.bucket, Key=key)["Body"].read() for key in _nested(release)]
    if BOUNDARY not in release.parameters or any(map(MAKES_A_ROLE.search, nested)):
        raise Problem(
            f"Release {release.number} has roles that cannot take the stack's permissions boundary. Nothing "
            "was changed. Choose a later release, or deploy that release's agent/ folder from this project."
        )


def side_effects(current: Release, release: Release) -> Iterator[str]:
    """What else goes back with the code."""
    for name, value in release.parameters.items():
        if name != "Packages" and (now := current.parameters.get(name, value)) != value:
            yield f"{name} goes back from {now or 'empty'} to {value or 'empty'}."
    if may_delete(current, release):
        yield "agent/resources.yaml goes back too, which deletes any resource that was added to it since."


def may_delete(current: Release, release: Release) -> bool:
    return _nested(current) != _nested(release)


def roll_back(catalog: Catalog, release: Release) -> Catalog:
    """Returns the catalog of the changed stack, with the rollback recorded as its newest release."""
    stack, client = catalog.stack, catalog.stack.client("cloudformation")
    catalog.record()  # what plain `sam deploy` shipped, so that there is a way forward again
    with explained(f"roll {stack} back"):
        _check_uploads(catalog, release)
        client.update_stack(
            StackName=stack.name,
            TemplateURL=f"{stack.client('s3').meta.endpoint_url}/{catalog.bucket}/{catalog.keys(release)[0]}",
            Parameters=[{"ParameterKey": k, "ParameterValue": v} for k, v in release.parameters.items()],
            Capabilities=CAPABILITIES,
            ClientRequestToken=f"rollback-{uuid.uuid4()}",  # so that the SDK's retry is no second update
        )
    if (status := await_update(stack)) != "UPDATE_COMPLETE":
        with explained("find out why the rollback failed"):
            raise Problem(f"The rollback failed, and {stack} is {status}. {_first_failure(catalog)}")
    changed = Catalog(stack.refreshed())
    changed.record(
        source=release.source, version=release.version, restores=release.restores or release.number
    )
    return changed


def await_update(stack: DeployedStack, sleep: Callable[[float], None] = time.sleep) -> str:
    """The status that it ends with. The update goes on without us, so a lost reply is no failure."""
    misses = 0
    while True:
        sleep(POLL_SECONDS)
        try:
            status, misses = str(stack.describe()["StackStatus"]), 0
        except Problem as problem:
            if (misses := misses + 1) == MAX_MISSES:
                later = f"`{stack.command('releases')}` shows when it has ended"
                raise Problem(f"{problem} The rollback goes on, and {later}.") from None
            continue
        if not status.endswith("_IN_PROGRESS"):
            return status


def _nested(release: Release) -> list[str]:
    return [key for key in release.uploads if key.endswith(".template")]


def _check_uploads(catalog: Catalog, release: Release) -> None:
    """CloudFormation would notice half-way, and would never notice missing packages."""
    places = [(catalog.bucket, key) for key in release.uploads]
    if packages := release.parameters.get("Packages"):
        places.append((catalog.stack.outputs["BucketName"], PACKAGES + packages))
    for bucket, key in places:
        try:
            catalog.stack.client("s3").head_object(Bucket=bucket, Key=key)
        except ClientError as error:
            if error_code(error) not in ("404", "NoSuchKey"):
                raise
            raise Problem(
                f"Release {release.number} needs s3://{bucket}/{key}, which has been deleted. Nothing was "
                "changed. Choose another release, or check out its commit and deploy that."
            ) from None


def _first_failure(catalog: Catalog) -> str:
    name = catalog.stack.name
    events = catalog.stack.client("cloudformation").describe_stack_events(StackName=name)["StackEvents"]
    start = (name, "UPDATE_IN_PROGRESS")
    ours = takewhile(lambda each: (each["LogicalResourceId"], each["ResourceStatus"]) != start, events)
    failed = [each for each in ours if each["ResourceStatus"].endswith("FAILED")]  # newest first
    return f"{failed[-1]['LogicalResourceId']}: {failed[-1].get('ResourceStatusReason')}" if failed else ""
