"""A role that has only the policy in docs/orders.md, and a `finch-agent` that notes each call to AWS."""

import json
import re
import sys

from tests.tools import ROOT

NOTING = """
import sys
from botocore.handlers import BUILTIN_HANDLERS
from finch_devkit.cli import main

def note(model, **_):
    with open(sys.argv[1], "a") as calls:
        print(f"{model.service_model.signing_name}:{model.name}", file=calls)

BUILTIN_HANDLERS.append(("before-call", note))
main(sys.argv[2:])
"""


def noting(calls):
    return sys.executable, "-c", NOTING, calls


def manuals_policy(aws, stack):
    [text] = re.findall(r"(?s)```json\n(.*?)```", (ROOT / "docs" / "orders.md").read_text("utf-8"))
    # On MiniStack, that output is the secret's name.
    secret = aws.client("secretsmanager").describe_secret(SecretId=stack.outputs["AgentSecretsArn"])["ARN"]
    names = {**stack.outputs, "Stack": stack.name, "AgentSecretsArn": secret}
    return json.loads(re.sub(r"<(\w+)>", lambda name: names[name[1]], text))


def signed_in(aws, role, policy):
    """The variables of a session that may do only that."""
    iam, trust = aws.client("iam"), {"Effect": "Allow", "Principal": {"AWS": "*"}, "Action": "sts:AssumeRole"}
    made = iam.create_role(RoleName=role, AssumeRolePolicyDocument=json.dumps({"Statement": [trust]}))
    iam.put_role_policy(RoleName=role, PolicyName="only", PolicyDocument=json.dumps(policy))
    keys = aws.client("sts").assume_role(RoleArn=made["Role"]["Arn"], RoleSessionName=role)["Credentials"]
    return {
        "AWS_ACCESS_KEY_ID": keys["AccessKeyId"],
        "AWS_SECRET_ACCESS_KEY": keys["SecretAccessKey"],
        "AWS_SESSION_TOKEN": keys["SessionToken"],
    }
