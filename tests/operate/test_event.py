import json
import socket

import httpx
import pytest

from finch_devkit.events.catalog import all_samples
from finch_devkit.events.sam_local import check_reachable
from finch_devkit.problem import Problem
from finch_devkit.project.paths import bundled_root
from finch_devkit.stack import blueprint
from finch_devkit.stack.template import Template
from tests.operate.conftest import serve
from tests.stack.stand_in import eventually

HERE = ("--host", "127.0.0.1")


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    """Its own, since the samples leave tasks and turns that other tests would count."""
    yield from serve(tmp_path_factory.mktemp("events"))


@pytest.fixture
def run(cli, stack):
    """Gives a sample to its function on the local stack."""

    def run(name, *options):
        event = json.loads(cli("event", name, *HERE, *options).stdout)
        result = stack.invoke(blueprint.function_name(all_samples()[name].function), event)
        return json.loads(result["body"]) if result and "body" in result else result

    return run


def shown(cli, task_id):
    return json.loads(cli("tasks", "show", task_id, "--local", "--json").stdout)


def test_every_function_route_and_mode_has_a_sample(cli):
    template, samples = Template(bundled_root() / "template.yaml", {}), all_samples()
    assert {each.function for each in samples.values()} == set(template.resources(blueprint.FUNCTION))
    template.made["Api"] = "Api"
    routes = {(each.function, each.path) for each in blueprint.routes(template) if each.method != "ANY"}
    assert {(blueprint.function_name(s.function), s.route) for s in samples.values() if s.request} == routes
    modes = {each.body["interaction_mode"] for each in samples.values() if each.route == "/invoke"}
    assert modes == {"conversation_turn", "task", "generation"}
    assert [row.split()[0] for row in cli("event", "--invoke").stdout.splitlines()[1:]] == list(samples)


def test_each_event_is_new_and_works_once(cli, stack):
    first, second = (json.loads(cli("event", "conversation", *HERE).stdout) for _ in range(2))
    replies = [stack.invoke("invoke", each) for each in (first, second, first)]
    assert [each["statusCode"] for each in replies] == [200, 200, 401]
    one, two = (json.loads(each["body"]) for each in replies[:2])
    assert one["status"] == "completed" and one["invocation_id"] != two["invocation_id"]


def test_the_task_sample_runs_to_its_end_with_its_file_upload_and_callbacks(cli, stack):
    event = json.loads(cli("event", "task").stdout)
    task_id = json.loads(stack.invoke("invoke", event)["body"])["merchant_task_id"]
    eventually(lambda: any(called_back(record.json or {}, task_id) for record in stack.logs))
    words = 5 + len((bundled_root() / "events" / "draft.txt").read_text().split())
    slot = json.loads(event["body"])["artifact_uploads"][0]
    assert httpx.get(slot["put_url"], trust_env=False, timeout=60).text == str(words)


def called_back(line, task_id):
    return {"message": "called back", "status": "completed", "task_id": task_id}.items() <= line.items()


def test_a_sample_that_needs_a_task_is_given_one_or_takes_the_one_named(cli, run):
    polled = run("poll")
    assert polled["status"] == "input_required"
    task = ("--task", polled["merchant_task_id"])
    assert run("answer", *task)["status"] == "accepted"
    assert run("worker", *task)["next"] == "done"
    assert shown(cli, task[1])["callbacks"]["unsent"][-1]["status"] == "completed"
    assert run("callback", *task) is None
    assert shown(cli, task[1])["callbacks"]["unsent"] == []


def test_a_direct_sample_carries_the_agents_own_example_and_the_token(run):
    assert run("direct-get") == {"count": 3}


def test_only_what_a_container_will_call_has_the_containers_name_for_this_machine(cli, tmp_path):
    assert "http://host.docker.internal:" in cli("event", "conversation").stdout
    assert "host.docker.internal" not in cli("event", "generation").stdout
    cli("event", "--env-vars", path := tmp_path / "variables.json")
    endpoints = {each["FINCH_LOCAL_AWS_ENDPOINT"] for each in json.loads(path.read_text()).values()}
    assert [httpx.URL(each).host for each in endpoints] == ["host.docker.internal"]


def test_a_worker_in_a_container_pauses_at_a_question_since_nobody_will_answer(cli, stack, tmp_path):
    cli("event", "--env-vars", path := tmp_path / "variables.json")
    assert json.loads(path.read_text())["WorkerFunction"]["FINCH_WAIT_SECONDS"] == "0"
    assert stack.variables("worker")["FINCH_WAIT_SECONDS"] == "600"


def test_sending_checks_the_reply_and_fails_on_a_bad_one(cli, stack):
    base = stack.ready.health_url.removesuffix("/health")
    result = cli("event", "cancel", "--send", base)
    assert (result.exit_code, json.loads(result.stdout)["status"]) == (0, "canceled")
    assert "signature verifies" in result.stderr
    missing = cli("event", "poll", "--task", "nothing", "--send", base)
    assert missing.exit_code == 1 and "HTTP 404" in missing.stderr
    unsigned = cli("event", "health", "--send", f"{stack.ready.aws_endpoint}/_finch")
    assert unsigned.exit_code == 1 and "has no X-Agent-Key-Id" in unsigned.stderr


def test_a_task_that_no_handler_will_take_is_pointed_out(cli, stack, tmp_path, monkeypatch):
    base = stack.ready.health_url.removesuffix("/health")
    options = "--send", base, "--ready-file", stack.agent_dir.parent / ".finch/ready.json"
    assert "not_offered" not in cli("event", "generation", *options).stderr
    (tmp_path / "agent").mkdir()
    (tmp_path / "agent/app.py").write_text(
        "from finch_agent import Agent\nagent = Agent()\nagent.task(offer='other')(lambda task: 'Done.')"
    )
    monkeypatch.chdir(tmp_path)
    assert "no @agent.generation handler for this order" in cli("event", "generation", *options).stderr
    assert "Set the sample's offer_id" in cli("event", "task", *options).stderr


def test_a_users_own_sample_keeps_what_the_buyer_wrote(cli, tmp_path):
    sample = json.loads((bundled_root() / "events" / "generation.json").read_text())
    content = [
        {"type": "text", "text": "你好"},
        {"type": "json", "json": {"asset_id": "mine", "callback": 1}},
    ]
    sample["body"]["input"]["content"] = content
    path = tmp_path / "mine.json"
    path.write_text(json.dumps(sample, ensure_ascii=False, indent=1), "utf-8-sig", newline="\r\n")
    assert json.loads(json.loads(cli("event", path).stdout)["body"])["input"]["content"] == content


def test_a_mistake_gets_a_short_message(cli, tmp_path):
    (tmp_path / "raw.json").write_text('{"httpMethod": "GET"}')
    (tmp_path / "nan.json").write_text('{"function": "WorkerFunction", "body": {"generation": NaN}}')
    (tmp_path / "moved.json").write_bytes((bundled_root() / "events" / "task.json").read_bytes())
    absent = ("--ready-file", tmp_path / "ready.json")
    for arguments, cause in [
        (["chat"], "The samples are: answer, callback"),
        ([tmp_path / "raw.json"], "is not a sample like those in events/"),
        ([tmp_path / "nan.json"], "Cannot read"),
        ([tmp_path / "moved.json"], "a file beside the sample"),
        (["health", *absent], "Is `finch-agent dev` running?"),
        (["health", "--task", "x"], "--task does not apply"),
        (["worker", "--send", "http://127.0.0.1"], "no route to send to"),
        (["health", "--send", "3000"], "Nothing answers at 3000"),
        (["health", "--invoke"], "inside the project"),
    ]:
        assert cause in cli("event", *arguments).stderr
    assert cli("event", "no-stack", *absent).exit_code == 0


def test_a_stack_that_is_not_on_the_bridge_is_named_as_the_trouble():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{listener.getsockname()[1]}"
        with pytest.raises(Problem, match="dev --docker"):
            check_reachable(endpoint, "127.0.0.1")
        listener.listen()
        check_reachable(endpoint, "127.0.0.1")
