"""The model APIs that we know, by their paths. Hosts do not count, since many services copy these APIs."""

import re
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import unquote

# For each of genai-prices' units, the fields of a reply's usage that add up to it. As there, input_tokens
# and output_tokens are totals, and the other kinds of token are parts of them.
Units = Mapping[str, str]

CHAT: Units = {
    "input_tokens": "prompt_tokens",
    "output_tokens": "completion_tokens",
    "cache_read_tokens": "prompt_tokens_details.cached_tokens",
    "cache_write_tokens": "prompt_tokens_details.cache_write_tokens",
    "input_audio_tokens": "prompt_tokens_details.audio_tokens",
    "output_audio_tokens": "completion_tokens_details.audio_tokens",
}
RESPONSES: Units = {
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "cache_read_tokens": "input_tokens_details.cached_tokens",
    "cache_write_tokens": "input_tokens_details.cache_write_tokens",
}
MEDIA: Units = {
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "input_image_tokens": "input_tokens_details.image_tokens",
    "input_audio_tokens": "input_token_details.audio_tokens",
    "audio_seconds": "seconds",
    "input_audio_seconds": "seconds",
}
ANTHROPIC: Units = {
    "input_tokens": "input_tokens cache_read_input_tokens cache_creation_input_tokens",
    "output_tokens": "output_tokens",
    "cache_read_tokens": "cache_read_input_tokens",
    "cache_write_tokens": "cache_creation_input_tokens",
    "cache_write_1h_tokens": "cache_creation.ephemeral_1h_input_tokens",
    "web_searches": "server_tool_use.web_search_requests",
}
CONVERSE: Units = {
    "input_tokens": "inputTokens cacheReadInputTokens cacheWriteInputTokens",
    "output_tokens": "outputTokens",
    "cache_read_tokens": "cacheReadInputTokens",
    "cache_write_tokens": "cacheWriteInputTokens",
}
INVOKE: Units = {
    "input_tokens": "inputTokenCount cacheReadInputTokenCount cacheWriteInputTokenCount",
    "output_tokens": "outputTokenCount",
    "cache_read_tokens": "cacheReadInputTokenCount",
    "cache_write_tokens": "cacheWriteInputTokenCount",
}
GEMINI: Units = {
    "input_tokens": "promptTokenCount toolUsePromptTokenCount",
    "output_tokens": "candidatesTokenCount thoughtsTokenCount",
    "cache_read_tokens": "cachedContentTokenCount",
    "input_audio_tokens": "promptTokensDetails.AUDIO.tokenCount",
    "output_image_tokens": "candidatesTokensDetails.IMAGE.tokenCount",
}
INTERACTIONS: Units = {
    "input_tokens": "total_input_tokens total_tool_use_tokens",
    "output_tokens": "total_output_tokens total_thought_tokens",
    "cache_read_tokens": "total_cached_tokens",
}


class Api(NamedTuple):
    name: str  # part of a saved call's key, so it never changes
    path: str  # how the path of a POST ends. A group is the model.
    provider: str  # in genai-prices, for a host that it does not know
    units: Units | None = None  # None: it starts work that is paid for later, so we cannot save or meter it
    fields: str = ""  # "a b+c": the body has a, or b and c. If not, it is some other service's /messages
    text: bool = False  # it answers in JSON, and the tokens that it does not report can be estimated


AZURE = "(?:/deployments/([^/]+))?"
APIS = (
    Api("chat", f"{AZURE}/chat/completions", "openai", CHAT, "messages", text=True),
    Api("completions", f"{AZURE}/completions", "openai", CHAT, "prompt+model prompt+max_tokens", text=True),
    Api("responses", "/responses", "openai", RESPONSES, "model prompt+input", text=True),
    Api("compaction", "/responses/compact", "openai", RESPONSES, "model", text=True),
    Api("embeddings", f"{AZURE}/embeddings", "openai", CHAT, "input", text=True),
    Api("images", f"{AZURE}/images/(?:generations|edits|variations)", "openai", MEDIA),
    Api("speech", f"{AZURE}/audio/speech", "openai", MEDIA),
    Api("transcription", f"{AZURE}/audio/transcriptions", "openai", MEDIA),
    Api("translation", f"{AZURE}/audio/translations", "openai", MEDIA),
    Api("anthropic", "/v1/messages", "anthropic", ANTHROPIC, "max_tokens", text=True),
    Api("anthropic", "/anthropic/models/([^/:@]+)[^/:]*:(?:r|streamR)awPredict", "google", ANTHROPIC),
    Api("converse", "/model/(.+)/converse(?:-stream)?", "aws", CONVERSE, text=True),
    Api("invoke", "/model/(.+)/invoke(?:-with-response-stream)?", "aws", INVOKE),
    Api("gemini", "/([^/:]+):(?:g|streamG)enerateContent", "google", GEMINI, text=True),
    Api("gemini-embeddings", "/([^/:]+):(?:embedContent|batchEmbedContents)", "google", GEMINI, text=True),
    Api("gemini-predict", "/models/([^/:]+):predict", "google", GEMINI),
    Api(
        "interactions",
        r"/v1\w*(?:/.+)?/interactions",
        "google",
        INTERACTIONS,
        "input+model input+agent",
        text=True,
    ),
    Api("assistants", "/v1/threads/.*(?:runs|_outputs)", "openai", None, "assistant_id tool_outputs"),
    Api(
        "batches",
        "/v1(?:/messages)?/batches|:batchGenerateContent",
        "openai",
        None,
        "input_file_id requests batch",
    ),
    Api("videos", "/v1/videos|/([^/:]+):predictLongRunning", "openai", None, "prompt instances"),
    Api("bedrock-jobs", "/async-invoke|/retrieveAndGenerate(?:Stream)?|/agentAliases/.+/text", "aws"),
)
_PATHS = [(api, re.compile(f"(?:{api.path})/?$")) for api in APIS]


class Route(NamedTuple):
    api: Api
    model: str  # when the path names it
    url: str  # bare


def bare_url(url: str) -> str:
    """With no query or password, either of which may be a key."""
    return re.sub("(?<=://)[^/]*@", "", url.partition("?")[0], count=1)


def recognise(method: str, url: str) -> Route | None:
    if method.upper() != "POST":
        return None
    plain = unquote(url := bare_url(url))
    for api, path in _PATHS:
        if match := path.search(plain):
            return Route(api, match[match.lastindex] if match.lastindex else "", url)
    return None
