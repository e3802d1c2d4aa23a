"""With two environments in samconfig.toml, each command reaches the one that it was given."""

import click
import pytest

from finch_devkit.cli import main
from finch_devkit.operate import read_stack
from finch_devkit.project import samconfig


def commands(group, words=()):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from commands(command, (*words, name))
        else:
            yield (*words, name), command


TAKING_A_STACK = {words: each for words, each in commands(main) if "stack" in [p.name for p in each.params]}


@pytest.fixture
def staging(cli, blank, stack):
    samconfig.write(stack.agent_dir.parent, "staging", stack_name=blank.name)
    return blank


@pytest.mark.parametrize("words", TAKING_A_STACK, ids=" ".join)
def test_every_command_that_takes_a_stack_looks_for_the_environments_own(cli, stack, words):
    samconfig.write(stack.agent_dir.parent, "staging", stack_name="elsewhere", region="eu-west-1")
    needed = [each for each in TAKING_A_STACK[words].params if each.required]
    values = [word for each in needed for word in (*each.opts[: isinstance(each, click.Option)], "1")]
    if words[0] == "secrets" and values:
        values = ["NAME"]
    values += ["--since", "1d"] * (words[0] == "trial")
    result = cli(*words, *values, "--env", "staging")
    assert "no stack named elsewhere in eu-west-1" in result.stderr


def test_a_secret_goes_to_one_environment_and_the_next_command_to_the_default(cli, staging):
    assert cli("secrets", "add", "ONLY_STAGING", "--env", " staging\r", input="a-value\n").exit_code == 0
    assert staging.stored("AgentSecretsArn")["values"] == {"ONLY_STAGING": "a-value"}
    assert "ONLY_STAGING" not in cli("secrets", "list").stdout


@pytest.mark.parametrize(
    ("options", "refusal"),
    [
        (["--env", "stagnig"], "no environment named stagnig, only default, staging"),
        (["--env", ""], "cannot name an environment"),
        (["--env", "staging", "--local"], "not both"),
    ],
)
def test_a_doubtful_environment_never_means_the_default(cli, staging, options, refusal):
    result = cli("tasks", "list", *options)
    assert (result.exit_code, refusal in result.stderr) == (1, True)


def test_an_environment_does_not_borrow_the_defaults_profile(cli, staging, stack):
    samconfig.write(stack.agent_dir.parent, profile="production")
    assert "no AWS profile named 'production'" in cli("keys", "list").stderr
    assert cli("keys", "list", "--env", "staging").exit_code == 0


def test_a_command_to_paste_names_the_same_stack(cli, staging):
    assert (
        read_stack().command("rollback") == read_stack("shop").command("rollback") == "finch-agent rollback"
    )
    assert read_stack(env="staging").command("rollback") == "finch-agent rollback --env staging"
    assert read_stack(staging.name).command("rollback") == f"finch-agent rollback --stack {staging.name}"
    for kind in ("keys", "secrets"):
        assert "--env staging`" in cli(kind, "list", "--env", "staging").output
