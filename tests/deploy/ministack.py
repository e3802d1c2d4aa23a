"""MiniStack on loopback, with IAM enforced, and the way to a stack that is deployed on it."""

import os
import signal
import socket
import ssl
import subprocess
import time
from contextlib import contextmanager, suppress

import httpx

from tests.tools import free_port, tool


@contextmanager
def ministack(folder):
    """Yields the variables that point SAM, boto3 and finch-agent at it."""
    port = free_port()
    variables = {
        "AWS_ENDPOINT_URL": f"https://127.0.0.1:{port}",
        "AWS_CA_BUNDLE": str(folder / "ministack-tls" / "server.crt"),  # which it makes as it starts
        "AWS_ACCESS_KEY_ID": "test",  # its root user
        "AWS_SECRET_ACCESS_KEY": "test",
        "SAM_CLI_POLL_DELAY": "0.5",
    }
    settings = {
        "AUTH": "true",
        "USE_SSL": "1",  # or the bucket's policy refuses every request
        "BIND_HOST": "127.0.0.1",
        "GATEWAY_PORT": str(port),
        "IOT_MTLS_ENABLED": "0",
        "SFTP_ENABLED": "0",
        "DOCKER_HOST": f"unix://{folder}/no-docker",  # or it would tidy this machine's containers
        "S3_DATA_DIR": str(folder / "s3"),
        "TMPDIR": str(folder),
    }
    with (folder / "ministack.log").open("wb") as log:
        server = subprocess.Popen(
            [tool("ministack")],
            cwd=folder,
            env=os.environ | variables | settings,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        _wait_for(server, port, folder / "ministack.log")
        yield variables
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def adapt(project):
    """Makes the two changes to a project that an emulator on loopback needs."""
    # On MiniStack, `Ref` of a secret is its name and not its ARN.
    for secret in ("Keyring", "AgentSecrets"):
        arn = f"arn:aws:secretsmanager:${{AWS::Region}}:${{AWS::AccountId}}:secret:${{{secret}}}*"
        replace(project / "template.yaml", f"Resource: !Ref {secret}", f"Resource: !Sub {arn}")
    # FINCH_LOCAL_AWS_ENDPOINT would allow loopback URLs too, but it also takes the functions off their roles.
    with (project / "layers/runtime/finch_agent/service/settings.py").open("a") as settings:
        settings.write('\nSettings.local_host = "127.0.0.1"\n')
    return project


def replace(path, old, new, count=-1):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, count))


def _wait_for(server, port, log):
    ends = time.monotonic() + 120
    while server.poll() is None and time.monotonic() < ends:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.1)
    raise AssertionError(f"MiniStack did not start:\n{log.read_text()}")


class ToMiniStack(httpx.HTTPTransport):
    """Takes a request for one of the stack's own URLs to MiniStack, which routes by the Host header."""

    def __init__(self):
        super().__init__(verify=ssl.create_default_context(cafile=os.environ["AWS_CA_BUNDLE"]))
        self._port = httpx.URL(os.environ["AWS_ENDPOINT_URL"]).port

    def handle_request(self, request):
        name, service = request.url.host.split(".")[:2]
        region = ".us-east-1" if service == "lambda-url" else ""
        request.headers["Host"] = f"{name}.{service}{region}.localhost:{self._port}"
        request.url = request.url.copy_with(host="127.0.0.1", port=self._port)
        return super().handle_request(request)
