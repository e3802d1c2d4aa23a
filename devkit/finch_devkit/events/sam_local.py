"""The variables and flags with which `sam local` reaches the local stack."""

import json
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

from finch_agent.protocol.documents import Document
from finch_devkit.events.refreshing import on_host
from finch_devkit.operate.local import DevStack
from finch_devkit.problem import Problem
from finch_devkit.project.paths import default_agent_dir, enclosing_project
from finch_devkit.stack.agent_files import read_secrets

DOCKER_HOST = "host.docker.internal"
Variables = dict[str, dict[str, str]]


def variables(stack: DevStack | None, host: str) -> Variables:
    """By function. SAM overrides only what the template declares, and `!Ref` gives it no real names."""
    if stack is None:
        settings = json.dumps(read_secrets(default_agent_dir()))
        alone = {"FINCH_DIRECT_AUTH": "None", "FINCH_AGENT_SECRETS": "", "FINCH_AGENT_SETTINGS": settings}
        return {"DirectFunction": alone}
    endpoint = {"FINCH_LOCAL_AWS_ENDPOINT": on_host(stack.ready.aws_endpoint, host)}
    found = {function: values | endpoint for function, values in stack.variables.items()}
    found["WorkerFunction"]["FINCH_WAIT_SECONDS"] = "0"  # nobody is there to answer a sample's question
    return found


def write_variables(path: Path, values: Variables) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(mode=0o600)  # without a stack, it holds the agent's .env
        path.write_text(json.dumps(values, indent=2) + "\n")
    except OSError as error:
        raise Problem(f"Cannot write {path}: {error.strerror}.") from None


def check_reachable(aws_endpoint: str, bridge: str | None) -> None:
    """On Linux a container reaches this machine at Docker's bridge, and never on loopback."""
    try:
        if bridge:
            socket.create_connection((bridge, urlsplit(aws_endpoint).port or 80), 5).close()
    except OSError:
        raise Problem(
            "A container cannot reach the local stack. Start it again with `finch-agent dev --docker`."
        ) from None


def invoke(function: str, event: Document, values: Variables, host: str) -> str:
    """What the function returned. SAM's own messages and the function's log go to standard error."""
    if (root := enclosing_project()) is None:
        raise Problem("`sam local` needs the project's template.yaml. Run this inside the project.")
    if not (root / ".aws-sam" / "build" / "template.yaml").is_file():
        raise Problem("Nothing is built. Run `make invoke EVENT=NAME`, which builds first.")
    if (sam := shutil.which("sam") or shutil.which("sam", path=root / ".tools" / "bin")) is None:
        raise Problem("The SAM CLI is not on PATH. Run `make invoke EVENT=NAME`, which installs it.")
    with tempfile.TemporaryDirectory(prefix="finch-") as folder:
        write_variables(path := Path(folder, "variables.json"), values)
        flags = ["--add-host", f"{DOCKER_HOST}:host-gateway"] if host == DOCKER_HOST else []
        done = subprocess.run(
            [sam, "local", "invoke", function, "--event", "-", "--env-vars", str(path), *flags],
            input=json.dumps(event),
            stdout=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            cwd=root,
        )
    if done.returncode or not done.stdout.strip():
        raise Problem("`sam local invoke` gave no result. Its reason is above.")
    return done.stdout.strip().rpartition("\n")[2]
