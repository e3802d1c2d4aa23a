"""The permissions boundary of a stack's roles: the IAM policy that caps what any of them can do."""

from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import yaml

from finch_devkit.operate.deployed import CONFIG, named
from finch_devkit.operate.releases.rollback import BOUNDARY
from finch_devkit.operate.trouble import explained
from finch_devkit.problem import Problem
from finch_devkit.project import samconfig
from finch_devkit.project.deploy.target import Target
from finch_devkit.stack.template import STACK_NAME, Template

HAVE_A_ROLE = ("AWS::IAM::Role", "AWS::Serverless::Function", "AWS::Serverless::StateMachine")
HERE = "${AWS::Region}:${AWS::AccountId}"
# The property that gives a resource a name of its own, and its ARN up to that name.
OWN_NAMES = {
    "AWS::S3::Bucket": ("BucketName", "s3:::"),
    "AWS::DynamoDB::Table": ("TableName", f"dynamodb:{HERE}:table/"),
    "AWS::SQS::Queue": ("QueueName", f"sqs:{HERE}:"),
    "AWS::SNS::Topic": ("TopicName", f"sns:{HERE}:"),
}
BY_STACK = "ResourceTag/aws:cloudformation:stack-name"
STEPS = 'See "Deploying from GitHub" in docs/deploying.md.'


def choose(root: Path, target: Target, required: bool) -> str:
    """Its ARN, or nothing. GitHub's role could not undo adding one, so that must be done by hand first."""
    deployed = named(target.describe() or {}, "Parameter").get(BOUNDARY, "")
    arn = samconfig.parameters(root, target.settings).get(BOUNDARY, deployed)
    if required and not (arn and arn == deployed):
        raise Problem(
            f"GitHub may deploy only a stack that has a permissions boundary, and keeps it. {target} was not "
            f"changed. Set RoleBoundary, and run `{target.make}` once from your own machine. {STEPS}"
        )
    return arn


def check(arn: str, target: Target, *templates: Template) -> None:
    """IAM accepts a role whose boundary cancels its rights, and then the orders that use them fail."""
    iam = target.session.client("iam", config=CONFIG)
    with explained(f"read the boundary {arn}"):
        version = iam.get_policy(PolicyArn=arn)["Policy"]["DefaultVersionId"]
        document = iam.get_policy_version(PolicyArn=arn, VersionId=version)["PolicyVersion"]["Document"]
    allowed = [
        (action, "" if BY_STACK in str(statement) else resource)  # which covers nothing that exists already
        for statement in _statements(document)
        for action, resource in _grants(statement)
    ]
    partition, region = arn.split(":")[1], target.session.region_name
    table = f"arn:{partition}:dynamodb:{region}:{target.account}:table/{target.name}-Table-"
    bucket = f"arn:{partition}:s3:::{target.name.lower()}-bucket-"
    wanted = [("dynamodb:PutItem", table), ("s3:PutObject", bucket)]
    known = {"Partition": partition, "Region": region, "AccountId": target.account, "StackName": target.name}
    for each in templates:
        each.parameters |= {f"AWS::{name}": value for name, value in known.items()}
        wanted += _wanted(each)
    for action, resource in wanted:
        # Only AWS knows the name of what it has yet to make.
        place = "*" if STACK_NAME in resource or resource.startswith("arn:aws:local:") else resource
        if not any(_overlap(action.lower(), may.lower()) and _overlap(place, on) for may, on in allowed):
            raise Problem(
                f"The agent needs {action}{'' if place == '*' else f' on {place}'}, which the boundary {arn} "
                f"does not allow. Nothing was changed. Mend .github/deploy-role.yaml or its StackPrefix, and "
                f"deploy that file again. {STEPS}"
            )


def _wanted(template: Template) -> Iterator[tuple[str, str]]:
    for kind, (key, arn) in OWN_NAMES.items():
        for resource, declared in template.resources(kind).items():
            if name := _evaluated(template, (declared.get("Properties") or {}).get(key), ""):
                place = template.evaluate({"Fn::Sub": f"arn:${{AWS::Partition}}:{arn}"}) + name
                template.made |= {resource: place if "SNS" in kind else name, f"{resource}.Arn": place}
    for statement in _statements(template.resources()):
        parts = {key: _evaluated(template, statement.get(key), "*") for key in ("Action", "Resource")}
        yield from _grants(parts)


def _evaluated(template: Template, node: Any, otherwise: str) -> Any:
    """`otherwise` is for what only AWS can evaluate."""
    with suppress(Problem, LookupError):
        return template.evaluate(node) or otherwise
    return otherwise


def apply(arn: str, root: Path) -> None:
    """Gives it to the roles in the built agent/resources.yaml. template.yaml gives it to its own."""
    for path in root.glob(".aws-sam/build/AgentResources/template.yaml"):
        document = yaml.safe_load(path.read_bytes())
        for resource in document["Resources"].values():
            if resource["Type"] in HAVE_A_ROLE and "Role" not in (
                properties := resource.get("Properties", {})
            ):
                properties.setdefault("PermissionsBoundary", arn)
                path.write_text(yaml.safe_dump(document, sort_keys=False))


def _statements(node: Any) -> Iterator[Any]:
    """Those that give a role its rights. One that names a principal belongs to a resource."""
    if isinstance(node, dict) and node.get("Effect") == "Allow" and "Principal" not in node:
        yield node
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _statements(child)


def _grants(statement: dict[str, Any]) -> list[tuple[str, str]]:
    actions, resources = (statement.get(key, "*") for key in ("Action", "Resource"))
    return [
        (action, resource)
        for action in ([actions] if isinstance(actions, str) else actions)
        for resource in ([resources] if isinstance(resources, str) else resources)
    ]


def _overlap(one: str, other: str) -> bool:
    return fnmatchcase(one, other) or fnmatchcase(other, one)
