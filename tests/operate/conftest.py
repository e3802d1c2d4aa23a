import json
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from finch_devkit.cli import main
from finch_devkit.simulator import Finch
from finch_devkit.stack import LocalStack
from tests.operate import account


def serve(folder):
    shutil.copytree(Path(__file__).with_name("agent"), folder / "agent")
    (folder / "agent" / ".env").write_text(f"SHOP_API_KEY={account.SHOP_API_KEY}\n")
    with LocalStack(folder / "agent") as running:
        running.ready.write(folder / ".finch" / "ready.json")
        account.deploy(running, "shop")
        yield running


@pytest.fixture(scope="package")
def stack(tmp_path_factory):
    yield from serve(tmp_path_factory.mktemp("operate"))


@pytest.fixture(scope="package")
def finch(stack):
    with Finch(stack.ready) as simulator:
        yield simulator


@pytest.fixture
def cli(stack, monkeypatch):
    """Runs a command in a folder whose samconfig.toml names the stack `shop`, on the local AWS."""
    folder = stack.agent_dir.parent
    (folder / "samconfig.toml").write_text('[default.global.parameters]\nstack_name = "shop"\n')
    monkeypatch.chdir(folder)
    monkeypatch.setenv("AWS_ENDPOINT_URL", stack.ready.aws_endpoint)

    def run(*arguments, input=None):
        return CliRunner().invoke(main, list(map(str, arguments)), input=input, catch_exceptions=False)

    return run


@pytest.fixture
def blank(stack, request, cli):
    """A stack of its own, whose secrets have no value yet."""
    return account.Blank(stack, cli, **getattr(request, "param", {}))


@pytest.fixture
def keyring(stack):
    """Reads the running stack's keyring, and puts it back afterwards."""
    client, arn = stack.client("secretsmanager"), stack.output("KeyringArn")
    before = client.get_secret_value(SecretId=arn)["SecretString"]
    yield lambda: json.loads(client.get_secret_value(SecretId=arn)["SecretString"])
    client.put_secret_value(SecretId=arn, SecretString=before)
