"""The real `sam build` and `sam deploy`, onto MiniStack with IAM enforced, and Finch as the caller."""

import json
import os
import re
import secrets
import shutil
import sys
import uuid
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from finch_devkit.operate import read_stack
from finch_devkit.operate.deployed import named
from finch_devkit.project import samconfig
from finch_devkit.simulator import Attachment, Finch, Refused
from tests.console.watching import Follower, console, over_http
from tests.deploy.ministack import ToMiniStack, adapt, replace
from tests.deploy.projects import attempt, make_project, run
from tests.deploy.watcher import manuals_policy, noting, signed_in
from tests.long import long_except
from tests.stack.stand_in import eventually
from tests.tools import tool

CLI = Path(sys.executable).with_name("finch-agent")
DEPLOY = (sys.executable, "-m", "finch_devkit.project.deploy")
AT_A_TERMINAL = (sys.executable, "-c", "import pty, sys; sys.exit(bool(pty.spawn(sys.argv[1:])))")
PATIENCE = 120
KEYS = {
    "finch_v2": (f"finch.agenton.{uuid.uuid4()}", secrets.token_urlsafe(32), secrets.token_urlsafe(32)),
    "agenton_v0": (f"eav_{secrets.token_hex(8)}", secrets.token_hex(32), secrets.token_hex(32)),
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    tool("sam")
    folder = make_project(tmp_path_factory.mktemp("deployed") / "my agent")
    (folder / "agent" / ".env").write_text("GREETING=Good morning\nARCHIVE=a-setting-on-aws\n")
    return adapt(folder)


@pytest.fixture(scope="module")
def first_deploy(aws, project):
    return run(*AT_A_TERMINAL, *DEPLOY, "--stack", "first", cwd=project, stdin="y\n")


@pytest.fixture(scope="module")
def finch(first_deploy, project):
    with published(project, "first") as finch:
        yield finch


def sam_deploy(project, name, *options):
    run("sam", "deploy", "--stack-name", name, "--no-confirm-changeset", *options, cwd=project)


@contextmanager
def published(project, name):
    stack = read_stack(name)
    run(CLI, "keys", "add", "--stack", name, cwd=project, stdin="\n".join(KEYS[stack.wire]))
    run(CLI, "keys", "add", "--direct", "--generate", "--stack", name, cwd=project)
    run(CLI, "secrets", "add", "GREETING", "--stack", name, cwd=project, stdin="Good evening\n")
    with Finch(stack.ready(), transport=ToMiniStack()) as finch:
        yield finch
        finch.verify()


def converse(finch):
    chat = finch.conversation()
    assert chat.say("Hello").questions == {"name": "Who is asking?"}
    assert chat.say("Ada").text == "Good evening, Ada."


def archive(finch):
    task = finch.task("Keep this.", Attachment(b"minutes\n", "text/plain"))
    question = task.wait_for_callback("input_required", timeout=PATIENCE)
    assert question.questions == {"name": "Under which name?"}
    task.answer("minutes.txt")
    ending = task.wait_for_callback(timeout=PATIENCE)
    assert (ending.status, ending.text) == ("completed", "Archived as minutes.txt.")
    assert [file.read() for file in ending.files] == [b"minutes\n" * 10_000]
    assert task.poll().status == "completed"
    return task


def report(project, *command):
    return json.loads(run(CLI, *command, "--json", cwd=project))


def test_first_deploy_saves_the_name_and_says_what_to_do_next(first_deploy, project):
    assert samconfig.read(project)[:2] == ("first", "us-east-1")
    next_step = first_deploy.partition("Deployed first in us-east-1")[2]
    assert "keys add" in next_step


def test_first_deploy_stores_what_only_env_has(first_deploy):
    assert "Store GREETING from agent/.env on first" in first_deploy
    assert read_stack("first").secret_values().keys() == {"GREETING"}
    assert "Good morning" not in first_deploy


@contextmanager
def another_key(project):
    before = (env := project / "agent" / ".env").read_text()
    env.write_text(f"{before}NEW_KEY=hunter2\n")
    try:
        yield
    finally:
        env.write_text(before)


def test_a_live_stack_gets_no_new_code_while_it_lacks_a_key(first_deploy, project):
    before = read_stack("first").describe()
    with another_key(project):
        refused = attempt(*DEPLOY, cwd=project)
    assert (refused.returncode, read_stack("first").describe()) == (1, before)
    assert "fail: NEW_KEY.\nRun `.venv/bin/finch-agent secrets add NEW_KEY`" in refused.stdout


@pytest.mark.long
def test_first_deploy_with_no_terminal_makes_the_stack_and_reports_no_success(first_deploy, project):
    with another_key(project):
        done = attempt(*DEPLOY, "--stack", "piped", cwd=project)
    assert (done.returncode, read_stack("piped").secret_values()) == (1, {})
    assert "secrets add NEW_KEY --stack piped`" in done.stdout
    assert "Deployed piped" not in done.stdout and "hunter2" not in done.stdout


def test_health_is_ready(finch):
    finch.health()
    finch.direct.health()


def test_conversation_has_the_agents_secret(finch):
    converse(finch)


def test_task_asks_calls_back_and_reaches_the_agents_own_bucket(finch, aws):
    archive(finch)
    bucket = json.loads(read_stack("first").agent_environment()["FINCH_AGENT_SETTINGS"])["ARCHIVE"]
    assert aws.client("s3").head_object(Bucket=bucket, Key="minutes.txt")["ContentLength"] == 80_000


def test_the_operator_finds_a_task_and_the_listing(finch, project):
    task = archive(finch)
    assert report(project, "tasks", "list", "--status", "completed")["tasks"][0]["task_id"] == task.id
    shown = report(project, "tasks", "show", task.invocation_id)
    assert (shown["task_id"], shown["result"]) == (task.id, "Archived as minutes.txt.")
    listing = report(project, "listing")
    assert listing["runtime"]["invocation_url"] == finch.ready.invocation_url
    assert finch.direct.call(listing["direct"]["test_input"])["text"]


def test_console_follows_a_task_to_its_ending_with_only_the_manuals_permissions(
    finch, aws, project, tmp_path
):
    policy, calls = manuals_policy(aws, stack := read_stack("first")), tmp_path / "calls"
    keys = signed_in(aws, "watcher", policy)
    with console(program=noting(calls), cwd=project, env=os.environ | keys) as url:
        get = over_http(url)
        task = finch.task("Keep this, and Good evening.", Attachment(b"minutes\n", "text/plain"))
        assert get("orders")["orders"][0]["id"] == task.id
        order = Follower(get, task.id)
        assert order.look().told["status"] in ("queued", "working", "input_required")
        eventually(lambda: order.look().lines == [("repeat", "done"), ("name", "open")], PATIENCE)
        assert task.id in [each["id"] for each in get("orders", {"state": "input_required"})["orders"]]
        task.wait_for_callback("input_required", timeout=PATIENCE)
        task.answer("minutes.txt")
        eventually(lambda: order.look().told["status"] == "completed", PATIENCE)
        assert order.lines[1:] == [("name", "answered"), ("PUT 127.0.0.1", "done"), ("copy.txt", "done")]
        assert order.spans[0]["gist"].startswith('"minutes')  # which is in S3
        assert order.told["Input"].startswith("Keep this, and [secret].")
        assert (order.told["Reply"], order.reply["warnings"]) == ("Archived as minutes.txt.", [])

    listed = {action for each in policy["Statement"] for action in each["Action"]}
    assert set(calls.read_text().split()) == listed
    assert all(re.match(r"\w+:(Describe|Get|BatchGet|Query|Filter)", action) for action in listed)
    names = {"aws_access_key_id", "aws_secret_access_key", "aws_session_token"}
    table = aws.client("dynamodb", **{name: keys[name.upper()] for name in names})
    with pytest.raises(table.exceptions.ClientError, match="AccessDenied"):  # so the policy was enforced
        table.delete_item(TableName=stack.outputs["TableName"], Key={"pk": {"S": "a"}, "sk": {"S": "b"}})


def test_generation_sleeps_and_fills_each_slot(finch):
    ending = finch.generation("Card", quantity=2).wait_for_callback(timeout=PATIENCE)
    assert sorted(file.read() for file in ending.files) == [b"Card 0", b"Card 1"]


def test_canceled_task_is_called_back(finch):
    task = finch.task("Keep this.", Attachment(b"draft", "text/plain"))
    task.wait_for_callback("input_required", timeout=PATIENCE)
    task.cancel()
    assert task.wait_for_callback(timeout=PATIENCE).status == "canceled"


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_direct_call_uses_the_agents_package(finch, method):
    assert finch.direct.call({"text": "a < b"}, method=method) == {"text": "a &lt; b"}


@pytest.fixture(scope="module")
def github(aws, finch, project):
    """Sets the role up as the manual says, which takes a second deploy. Then signs in as that role."""
    stacks, iam = aws.client("cloudformation"), aws.client("iam")
    given = {"Repository": "ada/shop", "OwnerId": "7", "RepositoryId": "42", "StackPrefix": "first"}
    given["HasGitHubProvider"] = "true"
    stacks.create_stack(
        StackName="github-first",
        TemplateBody=(project / ".github" / "deploy-role.yaml").read_text(),
        Parameters=[{"ParameterKey": name, "ParameterValue": value} for name, value in given.items()],
        Capabilities=["CAPABILITY_IAM"],
    )
    stacks.get_waiter("stack_create_complete").wait(StackName="github-first", WaiterConfig={"Delay": 1})
    outputs = named(stacks.describe_stacks(StackName="github-first")["Stacks"][0], "Output")
    samconfig.write(project, parameter_overrides=[f"RoleBoundary={outputs['BoundaryArn']}"])
    output = run(*DEPLOY, cwd=project)
    # There is no token of GitHub's here. test_role.py has the real trust.
    trust = {"Statement": [{"Effect": "Allow", "Principal": {"AWS": "*"}, "Action": "sts:AssumeRole"}]}
    iam.update_assume_role_policy(
        RoleName=outputs["RoleArn"].split("/")[-1], PolicyDocument=json.dumps(trust)
    )
    keys = aws.client("sts").assume_role(RoleArn=outputs["RoleArn"], RoleSessionName="github")["Credentials"]
    variables = {
        "AWS_ACCESS_KEY_ID": keys["AccessKeyId"],
        "AWS_SECRET_ACCESS_KEY": keys["SecretAccessKey"],
        "AWS_SESSION_TOKEN": keys["SessionToken"],
    }
    return SimpleNamespace(output=output, variables=variables)


def test_deploying_again_keeps_the_keys(finch, github):
    assert "keys add" not in github.output.partition("Deployed first")[2]
    assert read_stack("first").ready() == finch.ready
    converse(finch)


@pytest.mark.parametrize("packages", long_except(["borrowed", "installed"], "borrowed"))
def test_githubs_steps_ship_the_build_under_its_role(finch, github, project, tmp_path, packages):
    jobs = yaml.safe_load((project / ".github" / "workflows" / "deploy.yml").read_bytes())["jobs"]
    steps = {step["id"]: step["run"] for job in jobs.values() for step in job["steps"] if "id" in step}
    runner = {"RUNNER_TEMP": str(tmp_path), "GITHUB_OUTPUT": str(tmp_path / "output")}
    runner |= {"SECTION": "default", "STACK": "first"}
    ignored = shutil.ignore_patterns(".venv", ".aws-sam", ".finch", ".env")
    checkout = shutil.copytree(project, tmp_path / "checkout", ignore=ignored)
    (checkout / "agent" / "app.py").write_text("raise SystemExit('This job must not run the agent.')")

    run("bash", "-ec", steps["pack"], cwd=project, **runner)
    (tmp_path / "built").mkdir()
    (tmp_path / "build.tar").rename(tmp_path / "built" / "build.tar")
    if packages == "installed":
        path = f"{tool('python3.13').resolve().parent}{os.pathsep}{os.environ['PATH']}"
        run("bash", "-ec", steps["install"], cwd=checkout, PATH=path)
    else:
        (checkout / ".venv").symlink_to(sys.prefix)
    run("bash", "-ec", steps["settings"], cwd=checkout, **runner)
    output = run("bash", "-ec", steps["ship"], cwd=checkout, **runner, **github.variables)

    assert "passed a signed health check" in output
    assert report(project, "releases")["releases"][0]["parameters"]["RoleBoundary"]
    converse(finch)
    archive(finch)


def test_a_copy_of_the_project_cannot_replace_the_stack(first_deploy, project, tmp_path):
    fork = shutil.copytree(project, tmp_path / "fork", ignore=shutil.ignore_patterns(".venv", ".aws-sam"))
    refused = attempt(*DEPLOY, cwd=fork)
    assert refused.returncode == 1
    assert "was not deployed from this folder" in refused.stdout
    assert not (fork / ".aws-sam").exists()


def test_sam_refuses_to_deploy_what_was_not_built(aws, tmp_path):
    fork = make_project(tmp_path / "fork")
    refused = attempt(tool("sam"), "deploy", "--stack-name", "bare", "--no-confirm-changeset", cwd=fork)
    assert refused.returncode != 0
    assert ".aws-sam/build/template.yaml" in refused.stdout


def test_function_urls_serve_the_other_wire(first_deploy, project):
    overrides = (
        "Wire=agenton_v0",
        "SyncFrontDoor=FunctionUrl",
        "SyncTimeoutSeconds=120",
        "DirectAuth=Header",
    )
    extras = ("WorkerConcurrency=2", "AlarmEmail=owner@example.com")
    sam_deploy(project, "urls", "--parameter-overrides", *overrides, *extras)
    with published(project, "urls") as finch:
        assert ".lambda-url." in finch.ready.invocation_url
        assert ".lambda-url." in finch.ready.direct_url
        converse(finch)
        archive(finch)
        assert finch.direct.call({"text": "&"}) == {"text": "&amp;"}


def test_a_task_is_refused_once_its_permission_is_removed(first_deploy, project):
    built = project / ".aws-sam" / "build"
    template = Path(shutil.copy(built / "template.yaml", built / "denied.yaml"))
    replace(template, "states:StartExecution", "states:ListExecutions", count=1)  # in InvokeRole
    sam_deploy(project, "denied", "--template-file", template, "--config-file", project / "samconfig.toml")
    with published(project, "denied") as finch:
        converse(finch)
        with pytest.raises(Refused) as refusal:
            archive(finch)
    assert refusal.value.status == 503
