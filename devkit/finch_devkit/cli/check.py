"""`finch-agent check`: the contract test."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from finch_devkit.cli.agent_options import FILE, MODE, agent_options, interrupt_on_termination, tunnel
from finch_devkit.operate.deployed import chosen_environment
from finch_devkit.operate.options import env_option
from finch_devkit.problem import Problem
from finch_devkit.project.paths import default_agent_dir

if TYPE_CHECKING:
    from finch_devkit.check.plan import Plan
    from finch_devkit.project.listing import Listing

REFERENCE = """
With a listing.toml, each Offer is ordered on its own terms, unless a flag overrides them. --stack uses the
project's listing, and --ready-file the one in the file's agent_dir.

The file for --output-contract has Finch's own fields, all optional: allowed_media_types, min_items,
max_items, max_bytes_per_asset and max_total_bytes. The default is up to four files of 20 MiB.

--stack needs cloudformation:DescribeStacks, and secretsmanager:GetSecretValue on the keyring. To check
quotas, it uses lambda:GetAccountSettings and servicequotas:GetServiceQuota. To check that the stack has
each name in .env, it uses cloudformation:DescribeStackResources and reads the agent's secrets.

--json prints one object: format (1), ok, wire, counts by status, and checks. Each check has id, status
(passed, failed, warning or skipped), message, rule, mend, offer and log. A field that does not apply is an
empty string, and an id can come more than once. Match on id, status and rule, since the wording may change.
If the run cannot start, the reason goes to standard error and there is no JSON.
"""


@click.command("check", epilog=REFERENCE)
@agent_options
@click.option("--stack", metavar="NAME", help="Check this deployed stack, its secrets and its quotas.")
@env_option
@click.option("--region", metavar="NAME", help="The stack's region.  [default: from samconfig.toml]")
@click.option("--profile", metavar="NAME", help="The AWS profile.  [default: from samconfig.toml]")
@click.option(
    "--mode", "modes", type=MODE, multiple=True, help="Check only this mode, which must work. Repeatable."
)
@click.option("--prompt", help='What the buyer says.  [default: "Describe your capabilities."]')
@click.option("--direct-input", metavar="JSON", help="The Direct test input.  [default: the agent's example]")
@click.option("--direct-schema", type=FILE, help="The Direct output schema.  [default: the agent's own]")
@click.option(
    "--direct-method",
    type=click.Choice(("POST", "GET"), case_sensitive=False),
    default="POST",
    metavar="POST|GET",
    help="How Finch calls the Direct API.  [default: POST]",
)
@click.option(
    "--timeout",
    type=click.IntRange(1, 120),
    default=120,
    metavar="SECONDS",
    show_default=True,
    help="How long to wait for a reply.",
)
@click.option(
    "--task-timeout",
    type=click.IntRange(1, 86_000),
    default=600,
    metavar="SECONDS",
    show_default=True,
    help="How long to wait for a task.",
)
@click.option(
    "--polls-only", is_flag=True, help="Skip callbacks and uploads: the provider cannot reach here."
)
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
def command(
    agent: Path | None,
    wire: str | None,
    real_aws: bool,
    ready_file: Path | None,
    stack: str | None,
    region: str | None,
    profile: str | None,
    public_url: str,
    port: int | None,
    as_json: bool,
    **inputs: Any,
) -> None:
    """Test a provider against Finch's rules.

    With no argument it starts your agent on this machine. --ready-file aims it at any provider, and --stack
    at a deployed one. Each failure names its rule and the likely mend, and what cannot be reached is skipped.

    The calls are real, so a model behind them is billed. Exits with 1 if a check fails, and otherwise 0.
    """
    from rich.console import Console

    from finch_devkit.check import targets
    from finch_devkit.check.display import Display
    from finch_devkit.check.run import run

    if stack is None and chosen_environment():
        stack = ""  # the environment's own
    if bool(agent or wire or real_aws) + bool(ready_file) + (stack is not None) > 1:
        raise Problem(
            "Choose one provider: a local agent (--agent, --wire, --real-aws), --ready-file, "
            "or a deployed stack (--stack, --env)."
        )
    if (region or profile) and stack is None:
        raise Problem("--region and --profile go with --stack NAME or --env NAME.")
    if (public_url := tunnel(public_url, port)) and inputs["polls_only"]:
        raise Problem("Choose --public-url or --polls-only, not both.")
    plan = _plan(_listing(agent, ready_file), **inputs)
    display = Display(Console(highlight=False, quiet=as_json))
    interrupt_on_termination()
    with ExitStack() as running:
        if stack is not None:
            target = targets.deployed_stack(stack, region, profile, plan, bool(public_url))
        elif ready_file:
            target = targets.ready_file(ready_file, plan, bool(public_url))
        else:
            local = targets.local_agent(agent or default_agent_dir(), wire or "finch_v2", real_aws, plan)
            target = running.enter_context(local)
        display.say(f"Checking {target.name} on {target.ready.wire}.\n")
        report = run(target, display.finding, port or 0, public_url)
    display.summary(report)
    if as_json:
        click.echo(json.dumps(report.document(), indent=2))
    raise SystemExit(0 if report.ok else 1)


def _listing(agent: Path | None, ready_file: Path | None) -> "Listing":
    """A ready file names an agent's folder only if `dev` wrote it."""
    from finch_devkit.project.listing import Listing, read_listing
    from finch_devkit.ready import Ready

    folder = Ready.read(ready_file).agent_dir if ready_file else agent or default_agent_dir()
    return read_listing(Path(folder)) if folder else Listing()


def _plan(
    listing: "Listing",
    modes: tuple[str, ...],
    offer: str,
    prompt: str | None,
    output_contract: Path | None,
    direct_input: str | None,
    direct_schema: Path | None,
    polls_only: bool,
    **limits: Any,
) -> "Plan":
    from finch_devkit.check.documents import parse_json, read_outputs, read_schema
    from finch_devkit.check.plan import MODES, Plan
    from finch_devkit.simulator import Outputs

    if prompt is not None and not prompt.strip():
        raise Problem("--prompt is empty.")
    source = click.get_current_context().get_parameter_source
    flags = ("prompt", "output_contract", "task_timeout")
    return Plan(
        flagged=frozenset(flag for flag in flags if source(flag) is not click.ParameterSource.DEFAULT),
        required=frozenset(modes),
        absent={mode: "It is not named with --mode." for mode in MODES if modes and mode not in modes},
        offers=dict.fromkeys(MODES, (offer.strip(),)) if offer.strip() else {},
        prompt=prompt or Plan.prompt,
        outputs=read_outputs(output_contract) if output_contract else Outputs(),
        direct_input=None if direct_input is None else parse_json(direct_input, "--direct-input"),
        direct_schema=read_schema(direct_schema) if direct_schema else None,
        reachable=not polls_only,
        **limits,
    ).selling(listing, offer.strip())
