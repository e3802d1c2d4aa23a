"""The World's resources as a deployed stack, for the `finch-agent` commands to read."""

import json
from contextlib import contextmanager
from functools import cache
from unittest.mock import patch

import boto3
from click.testing import CliRunner

from finch_agent.clock import Clock
from finch_devkit.cli import main

STACK, UPLOADS = "shop", "sam-uploads"
TEMPLATE = """\
Metadata:
  CodeUri: s3://sam-uploads/shop/{upload}
Parameters:
  Wire: {{Type: String}}
  RetentionDays: {{Type: String}}
Resources: {{}}
Outputs:
  TableName: {{Value: table}}
  BucketName: {{Value: bucket}}
  KeyringArn: {{Value: keyring}}
  AgentSecretsArn: {{Value: secrets}}
  WorkerAlias: {{Value: "arn:aws:lambda:us-east-1:123456789012:function:worker:{code}"}}
"""
INDEX = {
    "IndexName": "by_status",
    "KeySchema": [
        {"AttributeName": "status", "KeyType": "HASH"},
        {"AttributeName": "created_at", "KeyType": "RANGE"},
    ],
    "Projection": {"ProjectionType": "KEYS_ONLY"},
}
shared_session = cache(boto3.Session)  # a new one reads each service's model again, which takes 0.3 s


def stack_of(code, days="1"):
    """The arguments of CreateStack or UpdateStack."""
    parameters = {"Wire": "finch_v2", "RetentionDays": days}
    return {
        "StackName": STACK,
        "TemplateBody": TEMPLATE.format(code=code, upload=code.encode().hex().ljust(32, "0")),
        "Parameters": [{"ParameterKey": name, "ParameterValue": value} for name, value in parameters.items()],
    }


@contextmanager
def deployed(world, stack):
    """Gives the last part of the stack's ID. Meanwhile, commands run at the World's time."""
    world.aws["dynamodb"].update_table(
        TableName="table",
        AttributeDefinitions=[
            {"AttributeName": name, "AttributeType": kind}
            for name, kind in {"pk": "S", "sk": "S", "status": "S", "created_at": "N"}.items()
        ],
        GlobalSecondaryIndexUpdates=[{"Create": INDEX}],
    )
    world.aws["s3"].create_bucket(Bucket=UPLOADS)
    stack_id = shared_session().client("cloudformation").create_stack(**stack)["StackId"]
    with patch.object(Clock, "now", lambda _: world.clock.now()), patch("boto3.Session", shared_session):
        yield stack_id.rpartition("/")[2]


def run(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def on_stack(*arguments):
    return run(*arguments, "--stack", STACK, "--region", "us-east-1")


def read(*arguments):
    return json.loads(on_stack(*arguments, "--json"))
