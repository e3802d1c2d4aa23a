"""`finch-agent event`: a sample event that a function will take now."""

import re
from pathlib import Path

import click

from finch_devkit.events import running, sam_local
from finch_devkit.events.catalog import all_samples, find_sample
from finch_devkit.events.preparing import prepare, unserved
from finch_devkit.operate.local import read_dev_stack
from finch_devkit.operate.options import ready_file_option
from finch_devkit.operate.terminal import as_json, columns
from finch_devkit.problem import Problem
from finch_devkit.project.paths import default_ready_file
from finch_devkit.stack.docker import bridge_address

REFERENCE = """
A sample that acts on a task first stores a new one, and prints its ID for --task. Callbacks and uploads go
to a receiver that accepts anything: use `check` or `try` to have them checked.

To run SAM yourself, after `make build` and with `finch-agent dev --docker` running:

\b
  finch-agent event conversation --env-vars .finch/env.json > .finch/event.json
  sam local invoke InvokeFunction --event .finch/event.json \\
      --env-vars .finch/env.json --add-host host.docker.internal:host-gateway

`sam local start-api` takes the same last two flags. Then use --send http://127.0.0.1:3000. The variables
change each time that `dev` starts. If `make` installed SAM for you, it is .tools/bin/sam.

To write a sample, copy a file from events/ and pass its path as NAME. Its fields are:

\b
  function        The function's logical ID in template.yaml.
  request         The method and route. Without it, body is the whole event.
  body            The JSON that Finch sends on finch_v2.
  given_task      Store a task first: queued, input_required or completed.
  prefer_example  Send the agent's Direct example, if any, in place of body.
  needs_stack     false for a Direct call without the local stack.
  about           A line for the list of samples.

Of the IDs in body only offer_id is kept, so set it to reach a handler that has offer=. To send a file, put
it beside the sample and end its download_url with the file's name.
"""


def _word(context: click.Context, option: click.Parameter, typed: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]*", typed.strip()):
        raise click.BadParameter("it may have only letters, digits, dots, - and _.")
    return typed.strip()


@click.command("event", epilog=REFERENCE)
@click.argument("name", required=False)
@click.option("--invoke", is_flag=True, help="Pipe the event to `sam local invoke`, and check the reply.")
@click.option("--send", metavar="URL", help="Send it to `sam local start-api` at URL, and check the reply.")
@click.option(
    "--env-vars",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the file that `sam local --env-vars` needs to reach the local stack.",
)
@click.option("--task", default="", callback=_word, metavar="ID", help="Act on this task, not on a new one.")
@click.option(
    "--host",
    default=sam_local.DOCKER_HOST,
    show_default=True,
    callback=_word,
    metavar="NAME",
    help="The name by which the function reaches this machine.",
)
@ready_file_option
def command(
    name: str | None,
    invoke: bool,
    send: str | None,
    env_vars: Path | None,
    task: str,
    host: str,
    ready_file: Path | None,
) -> None:
    """Print the sample NAME as a signed Lambda event, for the running `finch-agent dev`.

    NAME is a sample in events/, or a file of your own in that form. Without it, the samples are listed. The
    event has new IDs, times and URLs, and works once, within five minutes.
    """
    if invoke and send:
        raise Problem("Choose --invoke or --send, not both.")
    if not (name or env_vars):
        rows = [(each, sample.function, sample.about) for each, sample in all_samples().items()]
        return click.echo(columns([("SAMPLE", "FUNCTION", "WHAT IT IS"), *rows]))
    sample = find_sample(name) if name else None
    if send and sample and not sample.request:
        raise Problem(f"{sample.function} has no route to send to. Use --invoke.")
    stack = None if sample and not sample.needs_stack else read_dev_stack(ready_file or default_ready_file())
    if stack and host == sam_local.DOCKER_HOST and (invoke or env_vars):
        sam_local.check_reachable(stack.ready.aws_endpoint, bridge_address())
    if env_vars:
        sam_local.write_variables(env_vars, sam_local.variables(stack, host))
    if sample is None:
        return None
    prepared = prepare(sample, stack, host, task)
    if prepared.task_id and not task:
        click.echo(f"Stored the {sample.given_task} task {prepared.task_id} for this event.", err=True)
    if not (invoke or send):
        return click.echo(as_json(prepared.event()))
    if warning := unserved(prepared):
        click.echo(warning, err=True)
    result = running.send(prepared, send.strip()) if send else running.invoke(prepared, host)
    click.echo(result.verdict, err=True)
    click.echo(result.body)
    raise SystemExit(0 if result.ok else 1)
