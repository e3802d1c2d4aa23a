"""What we know of each maker: its APIs, and its words for counts, endings and errors.

A call's host does not tell whose it is, since gateways and other makers copy these APIs. So every maker's
words are looked for in every reply, and a maker lists only what the makers above it do not. Words are parted
by spaces, and a dotted word is a path into JSON, as `events.dig` reads one.
"""

from collections.abc import Mapping
from typing import Literal, NamedTuple


class Api(NamedTuple):
    name: str  # part of a saved call's key, so it never changes
    path: str  # how the path of a POST ends. A group is the model. Only the first that matches is tried
    fields: str = ""  # "a b+c": the body has a, or b and c. If not, it is some other service's /messages
    provider: str = "openai"  # in genai-prices, for a host that it does not know
    text: bool = False  # it answers in JSON, and the tokens that it does not report can be estimated
    paid: Literal["now", "later", "never"] = "now"  # later: it starts work whose cost we never see


class Maker(NamedTuple):
    name: str
    apis: tuple[Api, ...] = ()
    usage: str = ""  # where an event has its counts
    # For each of genai-prices' units, its spellings. "a+b" is a sum, and applies only where there is an a. As
    # in genai-prices, input_tokens and output_tokens are totals, and other kinds of token are parts of them.
    counts: Mapping[str, str] = {}
    last: str = ""  # the types of event that end a stream
    # Endings, in lower case. One that says the model was stopped by a limit or by moderation is an answer:
    # the agent can read it, and another try would pay for the same again.
    answers: str = ""
    failures: str = ""
    # Patterns for the errors whose status misleads. `passing` is looked for first.
    passing: str = ""
    lasting: str = ""


def _later(name: str, path: str, fields: str = "") -> Api:
    return Api(name, path, fields, paid="later")


def _free(path: str, fields: str = "") -> Api:
    return Api("free", path, fields, paid="never")


def _modality(side: Literal["input", "cached", "output"], *kinds: str) -> str:
    """As Gemini's generateContent spells it, where any term may be absent, and as its Interactions do."""
    lists = {"input": "prompt toolUsePrompt", "cached": "cache", "output": "candidates"}[side].split()
    terms = [f"{each}TokensDetails.{kind}.tokenCount" for each in lists for kind in kinds]
    sums = ["+".join(terms[first:]) for first in range(len(terms))]
    return " ".join([*sums, f"{side}_tokens_by_modality.{kinds[0].lower()}.tokens"])


AZURE = "(?:/deployments/([^/]+))?"
METRICS = "amazon-bedrock-invocationMetrics"

OPENAI = Maker(
    "OpenAI",
    (
        Api("chat", f"{AZURE}/chat/completions", "messages", text=True),
        Api("completions", f"{AZURE}/completions", "prompt+model prompt+max_tokens", text=True),
        Api("responses", "/responses", "model prompt+input agent_reference+input", text=True),
        Api("compaction", "/responses/compact", "model", text=True),
        Api("decisions", "/(?:decisions|systemone)", "model+questions", "openai-decisions", text=True),
        Api("embeddings", f"{AZURE}/embeddings", "input", text=True),
        Api("images", f"{AZURE}/images/(?:generations|edits|variations)"),
        Api("speech", f"{AZURE}/audio/speech"),
        Api("transcription", f"{AZURE}/audio/transcriptions"),
        Api("translation", f"{AZURE}/audio/translations"),
        _later("assistants", "/threads/.*(?:runs|_outputs)", "assistant_id tool_outputs"),
        _later(
            "sessions", "/agents/(?:sessions(?:/[^/]+/events)?|automations(?:/.+/(?:invocations|resume))?)"
        ),
        _later("realtime", r"/realtime/(?:calls|client_secrets|\w*sessions)|/v1/live/sessions"),
        _later("batches", "/batches", "input_file_id requests"),
        _later(
            "videos", "/videos(?:/(?:generations|edits|extensions|[^/]+/remix))?", "prompt model+image_url"
        ),
        _later("tuning", "/fine_tuning/jobs|/evals/[^/]+/runs", "training_file data_source"),
        _free("/(?:input_tokens|moderations|(?:de)?tokenize)"),
        _free(r"/assistants|/v1/agents|/(?:assistants/asst|agents/ag(?:ent)?)_\w+", "model"),
    ),
    usage="usage response.usage",
    counts={
        "input_tokens": "prompt_tokens input_tokens",
        "output_tokens": "completion_tokens output_tokens",
        "total_tokens": "total_tokens",
        "cache_read_tokens": "prompt_tokens_details.cached_tokens input_tokens_details.cached_tokens",
        "cache_write_tokens": "prompt_tokens_details.cache_write_tokens "
        "input_tokens_details.cache_write_tokens",
        "input_audio_tokens": "prompt_tokens_details.audio_tokens input_token_details.audio_tokens",
        "output_audio_tokens": "completion_tokens_details.audio_tokens",
        "input_image_tokens": "input_tokens_details.image_tokens",
        "output_image_tokens": "output_tokens_details.image_tokens",
        "output_reasoning_tokens": "completion_tokens_details.reasoning_tokens "
        "output_tokens_details.reasoning_tokens",
        "audio_seconds": "seconds",
        "input_audio_seconds": "seconds",
    },
    last="response.completed response.incomplete image_generation.completed image_edit.completed "
    "transcript.text.done speech.audio.done",
    answers="stop length tool_calls function_call content_filter",
    failures="failed cancelled",
    lasting="insufficient_quota|credit_balance_exhausted|usage_limit_exceeded|spend_limit|billing_"
    "|Request too large for|data_residency|image_parse_error|empty_image|failed_to_download_image",
)
ANTHROPIC = Maker(
    "Anthropic",
    (
        Api("anthropic", "/v1/messages", "max_tokens", "anthropic", text=True),
        Api("anthropic", "/anthropic/models/([^/:@]+)[^/:]*:(?:r|streamR)awPredict", "", "google", text=True),
        _later("sessions", "/v1/(?:sessions|deployments|dreams)", "agent+environment_id model+inputs"),
        _later("sessions", r"/v\d/sessions/[^/]+/events", "events"),
        _later("sessions", "/v1/deployments/[^/]+/(?:run|unpause)"),
        _free("/count_tokens"),
    ),
    usage="message.usage",
    counts={
        "input_tokens": "input_tokens+cache_read_input_tokens+cache_creation_input_tokens",
        "cache_read_tokens": "cache_read_input_tokens",
        "cache_write_tokens": "cache_creation_input_tokens",
        "cache_write_1h_tokens": "cache_creation.ephemeral_1h_input_tokens",
        "web_searches": "server_tool_use.web_search_requests",
    },
    last="message_stop",
    # Only a caller that can resume a reply is sent server_timeout.
    answers="end_turn max_tokens stop_sequence tool_use pause_turn refusal model_context_window_exceeded "
    "compaction server_timeout",
    failures="schema_enforcement_failed",
    lasting="credit balance is too low|organization_on_hold",
)
GOOGLE = Maker(
    "Google",
    (
        Api("gemini", "/([^/:]+):(?:g|streamG)enerateContent", "", "google", text=True),
        Api("gemini-embeddings", "/([^/:]+):(?:embedContent|batchEmbedContents)", "", "google", text=True),
        Api("gemini-predict", "/models/([^/:]+):predict", "", "google"),
        Api(
            "interactions",
            r"/v1\w*(?:/.+)?/interactions",
            "input+model input+agent model+continuation_token",
            "google",
            text=True,
        ),
        _later("batches", ":(?:batchGenerateContent|asyncBatchEmbedContent)|/batchPredictionJobs"),
        _later("videos", ":predictLongRunning"),
        _later("tuning", "/(?:tuningJobs|tunedModels)"),
        _free(":(?:count|compute)Tokens"),
    ),
    usage="usageMetadata interaction.usage",
    counts={
        "input_tokens": "promptTokenCount+toolUsePromptTokenCount total_input_tokens+total_tool_use_tokens",
        "output_tokens": "candidatesTokenCount+thoughtsTokenCount thoughtsTokenCount "
        "total_output_tokens+total_thought_tokens",
        "total_tokens": "totalTokenCount",
        "cache_read_tokens": "cachedContentTokenCount total_cached_tokens",
        "cache_audio_read_tokens": _modality("cached", "AUDIO"),
        "input_audio_tokens": _modality("input", "AUDIO"),
        "input_image_tokens": _modality("input", "IMAGE", "DOCUMENT"),
        "input_video_tokens": _modality("input", "VIDEO"),
        "output_audio_tokens": _modality("output", "AUDIO"),
        "output_image_tokens": _modality("output", "IMAGE", "DOCUMENT"),
        "output_video_tokens": _modality("output", "VIDEO"),
        "web_searches": "grounding_tool_count.google_search.count",
    },
    last="interaction.completed",
    answers="continuation safety recitation language blocklist prohibited_content spii image_safety "
    "image_prohibited_content image_recitation model_armor no_image other image_other escalation "
    "pup_limited_disabled",
    failures="malformed_function_call malformed_response unexpected_tool_call too_many_tool_calls "
    "missing_thought_signature",
    lasting=r"quotaId\W+\w*PerDay|limit: 0\b|credits are depleted|spending cap",
)
AMAZON = Maker(
    "Amazon Bedrock",
    (
        Api("converse", "/model/(.+)/converse(?:-stream)?", "", "aws", text=True),
        Api("invoke", "/model/(.+)/invoke(?:-with-response-stream)?", "", "aws"),
        _later(
            "bedrock-jobs",
            "/(?:async-invoke|model-invocation-job|retrieveAndGenerate(?:Stream)?|agenticRetrieveStream)"
            "|/agentAliases/.+/text|/flows/[^/]+/aliases/[^/]+(?:/executions)?|/harnesses/invoke",
        ),
        _later("bedrock-jobs", "/agents/[^/]+", "foundationModel+instruction"),
        _free("/count-tokens"),
    ),
    usage=f"{METRICS} metadata.usage",
    counts={
        "input_tokens": "inputTokens+cacheReadInputTokens+cacheWriteInputTokens "
        "inputTokenCount+cacheReadInputTokenCount+cacheWriteInputTokenCount",
        "output_tokens": "outputTokens outputTokenCount",
        "cache_read_tokens": "cacheReadInputTokens cacheReadInputTokenCount",
        "cache_write_tokens": "cacheWriteInputTokens cacheWriteInputTokenCount",
        "cache_write_1h_tokens": "cacheDetails.1h.inputTokens",
    },
    last="messageStop",
    answers="guardrail_intervened content_filtered",
    failures="malformed_model_output malformed_tool_use",
    passing="Signature expired|ModelStreamErrorException",
    lasting="Too many tokens per day",
)
DEEPSEEK = Maker(
    "DeepSeek",
    counts={"cache_read_tokens": "prompt_cache_hit_tokens"},
    failures="insufficient_system_resource aborted",
    lasting="insufficient.balance|Content Exists Risk",
)
QWEN = Maker(
    "Qwen",
    (
        Api("dashscope", r"/services/(?:aigc|embeddings|rerank)/[\w-]+/[\w-]+", "model+input", text=True),
        _later("background", "/services/audio/asr/transcription"),
        _later("sessions", "/agentstudio/sessions(?:/[^/]+/events)?"),
        _later("tuning", "/fine-tunes", "model"),
        _free("/tokenizer"),
    ),
    counts={
        "cache_write_tokens": "prompt_tokens_details.cache_creation_input_tokens",
        "web_searches": "plugins.search.count x_tools.search.count x_tools.web_search.count",
    },
    failures="error_finish",
    # Its limit for a minute has the code, and the first sentence, of an empty account at OpenAI.
    passing=r"\A(?!.*Free allocated).*(?:error-code#token-limit|quota exceeded, please increase)",
    lasting="data_?inspection_?failed|inappropriate content|Arrearage|FreeTierOnly|CommodityNotPurchased"
    "|BillOverdue|BudgetLimitExceeded|(?:free|hour|week|month) allocated quota|InvalidParameter",
)
GLM = Maker(
    "GLM",
    (_later("batches", "/async/(?:chat/completions|images/generations)"),),
    answers="sensitive",
    failures="network_error",
    lasting=r"code\W+(?:111[0-3]|1121|130[1489]|131[013-9]|132[01])\b|Usage limit reached"
    "|余额不足|欠费|请充值|额度不足|额度已用[尽完]|今日调用次数|使用上限|已到期|敏感内容",
)
KIMI = Maker(
    "Kimi",
    (_free("/estimate-token-count"),),
    usage="choices.0.usage",
    counts={"cache_read_tokens": "cached_tokens"},
    failures="unexpected_state engine_overloaded",
    lasting="exceeded_current_quota|TPD rate limit|reached (?:your|kimi monthly) usage limit|high risk",
)
DOUBAO = Maker(
    "Doubao",
    (
        Api("embeddings", "/embeddings/multimodal", "model+input", text=True),
        _later("videos", "/contents/generations/tasks", "model"),
        _free("/tokenization"),
    ),
    counts={"web_searches": "tool_usage.web_search"},
    lasting="Account_?Overdue|ServiceOverdue|SetLimitExceeded|(?:Account|Plan)QuotaExceeded|free trial quota"
    "|usage quota. It will reset|SensitiveContentDetected|RiskDetection",
)
MINIMAX = Maker(
    "MiniMax",
    (Api("chat", "/text/chatcompletion_v2", "messages", text=True),),
    lasting=r"(?:status_code\W+|\()(?:1004|1008|1026|1027|2013|2049|2056)\b",
)
OPENROUTER = Maker(
    "OpenRouter",
    counts={"web_searches": "server_tool_use_details.web_search_requests"},
    answers="eos",
    failures="error",
    passing="openrouter_in_flight_budget",
    lasting="free-models-per-day",
)
MISTRAL = Maker(
    "Mistral",
    (Api("ocr", "/v1/ocr", "model+document", "mistral"), _later("batches", "/batch/jobs", "endpoint")),
    usage="usage_info",
    counts={
        "input_document_pages": "pages_processed",
        "audio_seconds": "prompt_audio_seconds",
        "input_audio_seconds": "prompt_audio_seconds",
    },
    answers="model_length",
)
COHERE = Maker(
    "Cohere",
    (
        Api("cohere", "/v2/chat", "model+messages", "cohere", text=True),
        Api("cohere-embeddings", "/v[12]/embed", "model+texts model+inputs", "cohere", text=True),
        Api("rerank", "/reranks?", "model+query", "cohere", text=True),
    ),
    usage="usage.billed_units delta.usage.billed_units meta.billed_units response.meta.billed_units",
    counts={"rerank_searches": "search_units"},
    last="message-end",
    answers="complete tool_call",
    failures="timeout",
)
GROQ = Maker("Groq", usage="x_groq.usage", passing=r"\A498 ")
XAI = Maker(
    "xAI",
    (_free("/tokenize-text"),),
    counts={"web_searches": "server_side_tool_usage_details.web_search_calls"},
    lasting="used all available credits",
)
PERPLEXITY = Maker(
    "Perplexity",
    counts={
        "output_tokens": "citation_tokens+completion_tokens+reasoning_tokens",
        "output_reasoning_tokens": "reasoning_tokens",
        "output_citation_tokens": "citation_tokens",
        "cache_read_tokens": "input_tokens_details.cache_read_input_tokens",
        "web_searches": "num_search_queries tool_calls_details.search_web.invocation",
    },
)
# Cloudflare, Hunyuan, Qianfan and SiliconFlow, and where an unlisted API is likely to report its usage.
OTHERS = Maker(
    "Others",
    (Api("workers-ai", "/ai/run/(@.+)", "", "cloudflare"),),
    usage="result.usage meta.usage output.usage token_usage Usage Response.Usage",
    counts={"input_tokens": "PromptTokens", "output_tokens": "CompletionTokens"},
    answers="normal",
    lasting="balance is insufficient|unsafe_request",
)
MAKERS = (
    *(OPENAI, ANTHROPIC, GOOGLE, AMAZON, DEEPSEEK, QWEN, GLM, KIMI, DOUBAO, MINIMAX),
    *(OPENROUTER, MISTRAL, COHERE, GROQ, XAI, PERPLEXITY, OTHERS),
)


def words(column: str) -> list[str]:
    """Every maker's, in one of the table's columns."""
    return [word for maker in MAKERS for word in getattr(maker, column).split()]
