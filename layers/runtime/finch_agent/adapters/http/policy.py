"""Which requests are never saved, and which only read."""

import re
import sys
from types import FrameType

from finch_agent.adapters.http.identity import Request
from finch_agent.adapters.options import read_addresses
from finch_agent.adapters.watching import Watch
from finch_agent.durable.outcomes import Failed, unwrapped
from finch_agent.errors import Busy

SEARCHES = read_addresses(
    [
        *("api.tavily.com/search", "api.tavily.com/extract", "api.tavily.com/crawl", "api.tavily.com/map"),
        *("api.exa.ai/search", "api.exa.ai/contents", "api.exa.ai/findSimilar", "api.exa.ai/answer"),
        *(f"api.firecrawl.dev/v{version}/{each}" for version in "12" for each in ("search", "scrape", "map")),
        *("*.serper.dev", "*.duckduckgo.com", "r.jina.ai", "s.jina.ai", "api.search.brave.com"),
        *("api.perplexity.ai/search", "api.linkup.so/v1/search", "api.bochaai.com", "api.bocha.cn"),
        *("places.googleapis.com", "api.notion.com/v1/search", "open.bigmodel.cn/api/paas/v4/web_search"),
    ],
    "reads",
)
READ_PATH = re.compile(r"(?:/_m?search|/rerank|/count_tokens|/input_tokens|:countTokens|/v1/moderations)$")
AWS_READ = re.compile(
    r"(?i)(?:Batch|Transact)?(?:Get|List|Describe|Query|Scan|Search|Select|Retrieve|Detect|Translate)"
)
AWS_SERVICE = re.compile(r"Credential=[^,]*/([\w-]+)/aws4_request")
AWS_CREDENTIALS = re.compile(
    r"(?:sts|secretsmanager|kms|sso|sso-oauth|signin) |.* (?:AssumeRole|GetParameter|GetAuthorizationToken"
    r"|(?:Admin)?InitiateAuth|GetCredentialsForIdentity|Get\w*Token$)"
)
VAULTS = re.compile(
    r"169\.254\.\d+\.\d+|metadata\.google\.internal|(?:secretmanager|iamcredentials|sts)\.googleapis\.com"
    r"|.*\.vault\.azure\.net"
)
TOKEN_PATH = re.compile(
    r"(?i)/(?:(?:get|\w*access|refresh)?[_-]?tokens?|log[_-]?in|sign[_-]?in|auth(?:enticate)?)(?:/internal)?/?$"
)
BUYS = re.compile(r"(?i)(?<!auth)(?<!auth2)/tokens?/?$")  # a POST there may as well buy one
SIGN_IN_FIELD = re.compile(r"(?i)(?:client|app|corp)_?secret|refresh_?token|assertion")
GRANT = re.compile(
    r"client_credentials?|refresh_token|authorization_code|password|account_credentials|(?:urn|https?):.+"
)
TELEMETRY = re.compile(
    r"(?:\w+\.i\.posthog\.com|api\.segment\.io|os-api\.agno\.com|telemetry\.crewai\.com|[^/]*\.scarf\.sh)/"
    r"|.*/(?:v1/(?:traces|traces/ingest)|api/\d+/envelope/?|api/public/(?:ingestion|otel/.*)|runs/multipart)$"
)
# A module whose requests are traces, credentials, MCP's transport, or downloads into its own cache.
UNSAVED_CALLER = re.compile(
    r"(?:opentelemetry\.exporter|langsmith\.(?:client|async_client|_internal)|sentry_sdk\.transport|posthog\.request"
    r"|langfuse\.(?:api|_task_manager|_utils\.request)|logfire\._internal\.(?:exporters|config)|agentops\.client"
    r"|ddtrace\.internal\.(?:writer|remoteconfig)|agents\.tracing\.processors|agno\.api|\w+\.(?:\w+\.)*_?telemetry"
    r"|google\.(?:auth|oauth2)\.(?!transport)\w+|msal|azure\.identity|hvac|mcp\.(?:client|shared)|tiktoken"
    r"|huggingface_hub\.file_download)\b"
)
# Any other of these only makes or traces requests for its caller.
CARRIER = re.compile(
    r"(?:finch_agent|httpx2?|httpx_\w+|requests\w*|urllib3?|http|aiohttp\w*|contextlib|wrapt|tenacity|backoff"
    r"|unittest|google\.auth|opentelemetry|sentry_sdk|ddtrace|logfire|newrelic|aws_xray_sdk)\b"
)


def is_plumbing(request: Request) -> bool:
    """It is neither saved nor counted. This goes by all but its body."""
    if "upgrade" in request.headers or "x-vault-token" in request.headers or VAULTS.fullmatch(request.host):
        return True
    return bool(TELEMETRY.match(request.host + request.path)) or _has_unsaved_caller()


def is_unsaved(watch: Watch, request: Request) -> bool:
    if any(each.covers(request.host, request.port, request.path) for each in watch.options.unsaved):
        return True
    from finch_agent.adapters.servers import is_the_orders

    return is_the_orders(watch, request.host, request.port)


def fetches_credentials(request: Request) -> bool:
    names = {*request.fields, *(name for name, _ in request.query)}
    grant = (request.fields | dict(request.query)).get("grant_type")
    if GRANT.fullmatch(str(grant)) or AWS_CREDENTIALS.match(" ".join(aws_call(request))):
        return True
    return names_a_token(request) and ("oauth" in request.path or any(map(SIGN_IN_FIELD.fullmatch, names)))


def signs_in(request: Request) -> bool:
    """If its reply has a token, it may be sent again for another."""
    is_basic = request.headers.get("authorization", "").startswith("Basic ")
    return names_a_token(request) and (is_basic or not may_buy(request))


def may_buy(request: Request) -> bool:
    return "password" not in request.fields and bool(BUYS.search(request.path))


def names_a_token(request: Request) -> bool:
    return bool(TOKEN_PATH.search(request.path))


def tidies_up(watch: Watch, request: Request) -> bool:
    """Whether it comes from an `except` or a `finally` of an order that has failed, and so has no replay."""
    run, error, is_delete = watch.run, sys.exception(), request.method == "DELETE"
    if error and is_delete and isinstance(unwrapped(error), Busy) and not run.ended:
        raise error  # the replay will be handed what this would delete
    if not (error and isinstance(run.stop, Failed)):
        return False
    return is_delete or run.stop.code not in ("step_in_doubt", "replay_diverged")  # or it may be another try


def is_read(watch: Watch, request: Request) -> bool:
    if request.method != "POST":
        return request.method in ("GET", "HEAD", "OPTIONS", "QUERY", "PROPFIND")
    address, (service, operation) = (request.host, request.port, request.path), aws_call(request)
    if service and AWS_READ.match(operation):
        return True
    return any(each.covers(*address) for each in (*watch.options.reads, *SEARCHES)) or bool(
        READ_PATH.search(request.path)
    )


def aws_call(request: Request) -> tuple[str, str]:
    """Its service, if it is signed for AWS, and its operation as any of AWS's protocols names one."""
    signed = AWS_SERVICE.search(request.headers.get("authorization", ""))
    service, target = signed[1] if signed else "", request.headers.get("x-amz-target", "").rpartition(".")[2]
    action = request.fields.get("Action") if "Version" in request.fields else None
    is_named = service and (service.startswith(("bedrock", "s3vectors")) or "/operation/" in request.path)
    return service, str(target or action or (request.path.rpartition("/")[2] if is_named else ""))


def _has_unsaved_caller() -> bool:
    """Only the nearest counts. Further up there may be a tracing library that has wrapped the agent."""
    frame: FrameType | None = sys._getframe()
    while frame:
        module, frame = str(frame.f_globals.get("__name__")), frame.f_back
        if (is_unsaved := bool(UNSAVED_CALLER.match(module))) or not CARRIER.match(module):
            return is_unsaved
    return False
