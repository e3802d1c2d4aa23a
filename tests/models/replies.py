"""Each maker's requests and replies, for test_makers.py.

They were written from its SDK's types, its docs and its users' bug reports. None was captured from a live
service, and each has only the fields that bear on its verdict or its cost.
"""

import base64
import json
from typing import NamedTuple

from finch_agent.adapters.models.exchange import Reply
from finch_devkit.testing.model.dialects import aws_frame

HALF, DONE = "The first half", "data: [DONE]"


def plain(document, status=200, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    body = json.dumps(document, ensure_ascii=False).encode()
    return Reply(status, {"content-type": "application/json", **headers}, body)


def sse(*events, end="\n\n"):
    lines = (e if isinstance(e, str) else f"data: {json.dumps(e, ensure_ascii=False)}" for e in events)
    return Reply(200, {"content-type": "text/event-stream; charset=utf-8"}, (end.join(lines) + end).encode())


def frames(**events):
    """AWS's binary stream."""
    body = b"".join(
        aws_frame({":exception-type" if kind.endswith("Exception") else ":event-type": kind}, payload)
        for kind, payload in events.items()
    )
    return Reply(200, {"content-type": "application/vnd.amazon.eventstream"}, body)


def invoked(*events):
    """InvokeModel's stream, which wraps the model's own events."""
    wrapped = (
        frames(chunk={"bytes": base64.b64encode(json.dumps(each).encode()).decode()}) for each in events
    )
    return frames()._replace(body=b"".join(each.body for each in wrapped))


def corrupt(reply):
    return reply._replace(body=reply.body.replace(b"first", b"worst"))


def error(status, code, message="", **more):
    return plain({"error": {"code": code, "message": message, **more}}, status)


def used(read=100, written=20, **more):
    return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written, **more}


def spent(read=100, written=20, **more):
    """As the Responses API and its kin spell it. In genai-prices' units too."""
    return {"input_tokens": read, "output_tokens": written, **more}


def chat(*endings, usage=None, text=HALF, **more):
    message = {"role": "assistant", "content": text}
    choices = [{"index": n, "message": message, "finish_reason": each} for n, each in enumerate(endings)]
    return plain({"choices": choices, "usage": used() if usage is None else usage, **more})


def delta(ending=None, index=0, text=HALF, **more):
    return {"choices": [{"index": index, "delta": {"content": text}, "finish_reason": ending, **more}]}


def ended_in(ending):
    """A chat with this ending, as a plain reply and as a stream."""
    return [(CHAT, chat(ending)), (STREAM, sse(delta(), delta(ending) | {"usage": used()}, DONE))]


def response(status="completed", *items, **more):
    said = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": HALF}]}
    return {"object": "response", "status": status, "output": [*items, said], "usage": spent(), **more}


def searched(action="search"):
    return {"type": "web_search_call", "status": "completed", "action": {"type": action}}


def message(ending="end_turn", **usage):
    content = [{"type": "text", "text": HALF}]
    return {"type": "message", "content": content, "stop_reason": ending, "usage": spent() | usage}


def claude(*events, **usage):
    """The events of a stream that has begun."""
    start = {"type": "message_start", "message": message(None, output_tokens=1, **usage) | {"content": []}}
    return start, {"type": "content_block_delta", "delta": {"type": "text_delta", "text": HALF}}, *events


def claude_ends(ending="end_turn", **usage):
    last = {"type": "message_delta", "delta": {"stop_reason": ending}, "usage": {"output_tokens": 20} | usage}
    return last, {"type": "message_stop"}


def claude_error(kind, words="", **more):
    return {"type": "error", "error": {"type": kind, "message": words, **more}}


def gemini(ending="STOP", usage=None, **more):
    candidate = {"content": {"parts": [{"text": HALF}]}, "finishReason": ending, **more}
    counts = {"promptTokenCount": 100, "candidatesTokenCount": 20} | (usage or {})
    return {"candidates": [candidate], "usageMetadata": counts}


def exhausted(quota, words="You exceeded your current quota, please check your plan and billing details."):
    details = [{"violations": [{"quotaId": quota}]}, {"retryDelay": "22s"}]
    return plain(
        {"error": {"code": 429, "status": "RESOURCE_EXHAUSTED", "message": words, "details": details}}, 429
    )


def interaction(status="completed", usage=None, **more):
    steps = [{"type": "model_output", "content": [{"type": "text", "text": HALF}]}]
    counts = {"total_input_tokens": 100, "total_output_tokens": 20} | (usage or {})
    return {"id": "i1", "status": status, "steps": steps, "usage": counts, **more}


def converse(ending="end_turn", **usage):
    said = {"message": {"content": [{"text": HALF}]}}
    return {"output": said, "stopReason": ending, "usage": {"inputTokens": 100, "outputTokens": 20} | usage}


def conversing(**events):
    return frames(messageStart={"role": "assistant"}, contentBlockDelta={"delta": {"text": HALF}}, **events)


def qwen(ending="stop", text=HALF, **usage):
    choice = {"finish_reason": ending, "message": {"role": "assistant", "content": text}}
    return {"output": {"choices": [choice]}, "usage": spent() | usage, "request_id": "r1"}


def qwen_error(code, words):
    return {"code": code, "message": words, "request_id": "r1"}


def qwen_stream(*events):
    kinds = {False: "result\n:HTTP_STATUS/200", True: "error\n:HTTP_STATUS/400"}
    texts = ((kinds["code" in each], json.dumps(each, ensure_ascii=False)) for each in events)
    return sse(*(f"id:{n}\nevent:{kind}\ndata:{text}" for n, (kind, text) in enumerate(texts, 1)))


def minimax(code, words):
    return plain({"choices": None, "base_resp": {"status_code": code, "status_msg": words}})


def cohere(ending="COMPLETE"):
    usage = {"billed_units": spent(100.0, 20.0), "tokens": spent(600, 22)}
    return {"finish_reason": ending, "message": {"content": [{"type": "text", "text": HALF}]}, "usage": usage}


def cohere_stream(**last):
    word = {"type": "content-delta", "delta": {"message": {"content": {"text": HALF}}}}
    return sse({"type": "message-start"}, word, *[{"type": "message-end", "delta": last}] * bool(last))


class Call(NamedTuple):
    path: str
    body: dict
    whole: Reply | None = None  # a good reply, of 100 tokens in and 20 out
    headers: tuple = ()

    def asking(self, **more):
        return self._replace(body=self.body | more)


M, HI = {"model": "m"}, [{"role": "user", "content": "Hi"}]
CHAT = Call("/v1/chat/completions", M | {"messages": HI}, chat("stop"))
STREAM = Call(CHAT.path, CHAT.body | {"stream": True}, sse(delta("stop"), {"usage": used()}, DONE))
RESPONSES = Call("/v1/responses", M | {"input": "Hi"}, plain(response()))
RESPONDING = RESPONSES.asking(stream=True)._replace(
    whole=sse({"type": "response.completed", "response": response()})
)
MESSAGES = Call("/v1/messages", CHAT.body | {"max_tokens": 999}, plain(message()))
MESSAGING = MESSAGES.asking(stream=True)._replace(whole=sse(*claude(*claude_ends())))
GEMINI = Call("/v1beta/models/m:generateContent", {"contents": []}, plain(gemini()))
GEMINI_STREAM = Call("/v1beta/models/m:streamGenerateContent?alt=sse", GEMINI.body, sse(gemini()))
INTERACT = Call("/v1beta/interactions", RESPONSES.body, plain(interaction()))
INTERACTING = INTERACT.asking(stream=True)._replace(
    whole=sse({"event_type": "interaction.completed", "interaction": interaction()})
)
CONVERSE = Call("/model/m/converse", {"messages": []}, plain(converse()))
ENDED = {"messageStop": {"stopReason": "end_turn"}, "metadata": {"usage": converse()["usage"]}}
CONVERSING = Call("/model/m/converse-stream", CONVERSE.body, conversing(**ENDED))
INVOKING = Call("/model/m/invoke-with-response-stream", CONVERSE.body, invoked(*claude(*claude_ends())))
QWEN = Call(
    "/api/v1/services/aigc/text-generation/generation", M | {"input": {"prompt": "Hi"}}, plain(qwen())
)
QWEN_STREAM = QWEN._replace(whole=qwen_stream(qwen("null"), qwen()), headers=(("X-DashScope-SSE", "enable"),))
ASYNC = (("X-DashScope-Async", "enable"),)
MINIMAX = Call("/v1/text/chatcompletion_v2", CHAT.body, chat("stop", base_resp={"status_code": 0}))
COHERE = Call("/v2/chat", CHAT.body, plain(cohere()))
COHERE_STREAM = COHERE.asking(stream=True)._replace(whole=cohere_stream(**cohere()))
CLOUDFLARE = Call(
    "/client/v4/accounts/a/ai/run/@cf/m",
    {"messages": HI},
    plain({"result": {"response": HALF, "usage": used()}, "success": True, "errors": []}),
)

HIT, HITS = spent(cache_read_tokens=60), {"prompt_tokens_details": {"cached_tokens": 60}}
TYPED = {"type": "response.output_text.delta", "delta": HALF}
STEP = {"event_type": "step.delta", "delta": {"type": "text", "text": HALF}}
QUERIES = {"groundingMetadata": {"webSearchQueries": ["finch", "finches", "finch"]}}
QUOTA = "You exceeded your current quota, please check your plan and billing details."
UNFIT = "Output data may contain inappropriate content."
UNSAFE = "系统检测到输入或生成内容可能包含不安全或敏感内容"
POEM = "床前明月光疑是地上霜" * 10


class Samples(NamedTuple):
    """Each is a list of (call, reply), unless it says otherwise."""

    halves: list  # half an answer, where another try may bring the whole
    limits: list  # that pass
    refusals: list  # that last. The agent gets the maker's own reply
    counts: list  # (call, reply, what it used)
    stopped: list = ()  # half an answer, and then an error that lasts
    later: list = ()  # (its name in prices=, call)
    free: list = ()  # calls


SAMPLES = {}
SAMPLES["OpenAI"] = Samples(
    halves=[
        (STREAM, sse(delta())),
        (STREAM, sse(delta(), {"error": {"type": "server_error"}}, DONE)),
        (STREAM.asking(n=2)._replace(whole=sse(delta("stop"), delta("stop", 1))), sse(delta("stop"))),
        (STREAM, sse(delta(), delta(index=1), delta("stop"), DONE)),
        (RESPONSES, plain(response("failed", error={"code": "server_error"}))),
        (RESPONSES, plain(response("cancelled"))),
        (
            RESPONDING,
            sse(TYPED, {"type": "response.failed", "response": {"error": {"code": "server_error"}}}),
        ),
        (RESPONDING, sse(TYPED, {"type": "error", "code": "server_error", "message": "Sorry"})),
    ],
    limits=[
        (
            CHAT,
            error(429, "rate_limit_exceeded", "Add a payment method at platform.openai.com/account/billing"),
        ),
        (RESPONDING, sse({"type": "error", "error": {"type": "too_many_requests", "code": "no_capacity"}})),
        (
            RESPONDING,
            sse({"type": "response.failed", "response": {"error": {"code": "rate_limit_exceeded"}}}),
        ),
    ],
    refusals=[
        (CHAT, error(429, "insufficient_quota", QUOTA)),
        (CHAT, error(429, "project_spend_limit_exceeded")),
        (CHAT, error(429, "rate_limit_exceeded", "Request too large for m on tokens per min (TPM)")),
        (RESPONSES, plain({"status": "failed", "error": {"code": "failed_to_download_image"}})),
        *ended_in("content_filter"),
    ],
    stopped=[
        (RESPONSES, plain(response("failed", error={"code": "bio_policy"}))),
        (RESPONDING, sse(TYPED, {"type": "error", "code": "invalid_prompt", "message": "Flagged"})),
    ],
    counts=[
        (STREAM, sse(delta("stop"), {"choices": [], "usage": used(**HITS)}, DONE), HIT),
        (
            RESPONSES,
            plain(response("completed", searched(), searched("open_page"), searched())),
            spent(web_searches=2),
        ),
        (
            RESPONSES,
            plain(response("completed", searched(), tool_usage={"web_search": {"num_requests": 3}})),
            spent(web_searches=3),
        ),
        (
            RESPONDING,
            sse(
                {
                    "type": "response.completed",
                    "response": response("completed", {"type": "file_search_call"}),
                }
            ),
            spent(storage_searches=1),
        ),
        (Call("/v1/decisions", RESPONSES.body | {"questions": []}), plain({"usage": spent()}), spent()),
    ],
    later=[
        ("sessions", Call("/v1/agents/sessions", {"agent_id": "agent_1", "input": "Hi"})),
        ("sessions", Call("/v1/agents/sessions/s1/events", {"events": []})),
        ("sessions", Call("/v1/agents/automations/a1/invocations", {})),
        ("assistants", Call("/v1/threads/runs", {"assistant_id": "asst_1"})),
        ("assistants", Call("/openai/threads/t1/runs?api-version=1", {"assistant_id": "asst_1"})),
        ("assistants", Call("/api/projects/p/threads/t1/runs/r1/submit_tool_outputs", {"tool_outputs": []})),
        ("batches", Call("/openai/batches?api-version=1", {"input_file_id": "f1"})),
        ("background", RESPONSES.asking(background=True)),
        ("realtime", Call("/v1/realtime/client_secrets", {"session": M})),
        ("videos", Call("/v1/videos", M | {"prompt": "Hi"})),
        ("tuning", Call("/v1/fine_tuning/jobs", M | {"training_file": "f1"})),
    ],
    free=[
        Call("/v1/responses/input_tokens", RESPONSES.body),
        Call("/v1/moderations", RESPONSES.body),
        Call("/openai/assistants?api-version=1", M),
        Call("/v1/agents", M),
    ],
)
SAMPLES["Anthropic"] = Samples(
    halves=[
        (MESSAGES, plain(message("schema_enforcement_failed"))),
        (MESSAGING, sse(*claude(*claude_ends("schema_enforcement_failed")))),
        (MESSAGING, sse(*claude(claude_ends()[0]))),
        (MESSAGING, sse(*claude(claude_error("overloaded_error")))),
    ],
    limits=[
        (
            MESSAGES,
            plain(claude_error("rate_limit_error", details={"error_code": "ramp_limit_exceeded"}), 429),
        ),
        (MESSAGES, plain(claude_error("overloaded_error"), 529)),
        (MESSAGING, sse(claude_error("overloaded_error"))),
    ],
    refusals=[
        (
            MESSAGES,
            plain(
                claude_error("rate_limit_error", details={"error_code": "enforced_spend_limit_reached"}), 429
            ),
        ),
        (MESSAGING, sse(claude_error("billing_error", "Your credit balance is too low"))),
        (MESSAGES, plain(message("refusal"))),
    ],
    stopped=[(MESSAGING, sse(*claude(claude_error("invalid_request_error", "Output blocked"))))],
    counts=[
        (MESSAGING, sse(*claude(*claude_ends(), input_tokens=40, cache_read_input_tokens=60)), HIT),
        (
            MESSAGING,
            sse(*claude(*claude_ends(input_tokens=900, server_tool_use={"web_search_requests": 2}))),
            spent(900, web_searches=2),
        ),
        (
            MESSAGES,
            plain(message(iterations=[spent(5000, 300, type="compaction"), spent(type="message")])),
            spent(5100, 320),
        ),
    ],
    later=[
        ("batches", Call("/v1/messages/batches", {"requests": [{"params": MESSAGES.body}]})),
        ("sessions", Call("/v1/sessions?beta=true", {"agent": "agent_1", "environment_id": "e1"})),
        ("sessions", Call("/v1/sessions/s1/events?beta=true", {"events": []})),
        ("sessions", Call("/v1/deployments/d1/run", {})),
    ],
    free=[Call("/v1/messages/count_tokens", CHAT.body), Call("/v1/agents/agent_1?beta=true", M)],
)
SAMPLES["Google"] = Samples(
    halves=[
        (GEMINI, plain(gemini("MALFORMED_FUNCTION_CALL"))),
        (GEMINI, plain(gemini("MISSING_THOUGHT_SIGNATURE"))),
        (GEMINI_STREAM, sse(gemini(None), gemini("MALFORMED_RESPONSE"))),
        (GEMINI_STREAM, sse(gemini(None), gemini(None, index=1), gemini())),
        (GEMINI_STREAM, sse(gemini(None), json.dumps({"error": {"code": 503}}, indent=2))),
        (INTERACT, plain(interaction("failed"))),
        (INTERACT, plain(interaction("failed", steps=[], errors=[{"code": "internal"}]))),
        (
            INTERACTING,
            sse(STEP, {"event_type": "interaction.completed", "interaction": {"status": "failed"}}),
        ),
        (INTERACTING, sse(STEP, {"event_type": "error", "error": {"code": "gateway_timeout"}})),
    ],
    limits=[(GEMINI, exhausted("GenerateRequestsPerMinutePerProjectPerModel-FreeTier"))],
    refusals=[
        (GEMINI, exhausted("GenerateRequestsPerDayPerProjectPerModel-FreeTier")),
        (GEMINI, exhausted("", "Your prepayment credits are depleted.")),
        (GEMINI, plain(gemini("PROHIBITED_CONTENT"))),
        (GEMINI, plain(gemini("ESCALATION"))),
        (GEMINI_STREAM, sse({"promptFeedback": {"blockReason": "SAFETY"}})),
    ],
    stopped=[(INTERACT, plain(interaction("failed", errors=[{"code": "invalid_argument"}])))],
    counts=[
        (GEMINI, plain(gemini(usage={"cachedContentTokenCount": 60})), HIT),
        (
            GEMINI,
            plain(gemini(usage={"thoughtsTokenCount": 7, "toolUsePromptTokenCount": 9})),
            spent(109, 27),
        ),
        (GEMINI_STREAM, sse(gemini(None), gemini(**QUERIES)), spent(web_searches=2)),
        (
            GEMINI._replace(path="/v1beta/models/gemini-2.5-pro:generateContent"),
            plain(gemini(**QUERIES)),
            spent(web_searches=1),
        ),
        (INTERACT, plain(interaction(usage={"total_cached_tokens": 60})), HIT),
        (
            INTERACT,
            plain(interaction(usage={"grounding_tool_count": [{"type": "google_search", "count": 2}]})),
            spent(web_searches=2),
        ),
    ],
    later=[
        ("batches", Call("/v1beta/models/m:batchGenerateContent", {"batch": {}})),
        ("videos", Call("/v1beta/models/m:predictLongRunning", {"instances": []})),
        ("tuning", Call("/v1/projects/p/locations/l/tuningJobs", {"baseModel": "m"})),
        ("background", INTERACT.asking(background=True)),
    ],
    free=[Call("/v1beta/models/m:countTokens", M | GEMINI.body)],
)
SAMPLES["Amazon Bedrock"] = Samples(
    halves=[
        (CONVERSE, plain(converse("malformed_tool_use"))),
        (CONVERSING, conversing(messageStop={"stopReason": "malformed_model_output"})),
        (CONVERSING, conversing(modelStreamErrorException={"message": "Retry your request."})),
        (CONVERSING, corrupt(CONVERSING.whole)),
        (CONVERSING, CONVERSING.whole._replace(body=CONVERSING.whole.body[:-4] + bytes(4))),
        (INVOKING, invoked(*claude())),
    ],
    limits=[
        (CONVERSE, plain({"message": "Too many tokens, please wait before trying again."}, 429)),
        (CONVERSE, plain({"message": "Signature expired: 20250130T203827Z is now earlier than"}, 403)),
        (CONVERSE, plain({"message": "Retry"}, 424, x_amzn_errortype="ModelStreamErrorException")),
        (CONVERSING, frames(throttlingException={"message": "Too many requests"})),
    ],
    refusals=[
        (CONVERSE, plain({"message": "Too many tokens per day, please wait before trying again."}, 429)),
        (CONVERSE, plain(converse("guardrail_intervened"))),
        (CONVERSING, frames(validationException={"message": "Input is too long"})),
    ],
    counts=[
        (CONVERSE, plain(converse(inputTokens=40, cacheReadInputTokens=60)), HIT),
        (CONVERSING, CONVERSING.whole, spent()),
        (INVOKING, INVOKING.whole, spent()),
        (
            Call("/model/m/invoke", {"prompt": "Hi"}),
            plain(
                {"generation": HALF},
                x_amzn_bedrock_input_token_count="7",
                x_amzn_bedrock_output_token_count="2",
            ),
            spent(7, 2),
        ),
    ],
    later=[
        ("bedrock-jobs", Call("/async-invoke", {"modelId": "m", "modelInput": {}})),
        ("bedrock-jobs", Call("/agents/a/agentAliases/b/sessions/s/text", {"inputText": "Hi"})),
        ("bedrock-jobs", Call("/agents/s1", {"foundationModel": "m", "instruction": "Help"})),
    ],
    free=[Call("/model/m/count-tokens", {"input": {}})],
)
SAMPLES["DeepSeek"] = Samples(
    halves=[*ended_in("insufficient_system_resource"), (CHAT, plain({})._replace(body=b"\n\n\n"))],
    limits=[(CHAT, error(429, "rate_limit_reached", "Rate Limit Reached")), (CHAT, error(503, None, "Busy"))],
    refusals=[
        (CHAT, error(402, "invalid_request_error", "Insufficient Balance", type="unknown_error")),
        (STREAM, sse(": keep-alive", {"error": {"message": "Insufficient Balance"}})),
        (STREAM, sse({"error": {"message": "Content Exists Risk"}})),
    ],
    counts=[
        (CHAT, chat("stop", usage=used(prompt_cache_hit_tokens=60, prompt_cache_miss_tokens=40)), HIT),
        (CHAT, chat("stop", usage=used(**HITS)), HIT),
        (STREAM, sse(delta("stop") | {"usage": used(prompt_cache_hit_tokens=60, **HITS)}, DONE), HIT),
    ],
)
SAMPLES["Qwen"] = Samples(
    halves=[
        (QWEN_STREAM, qwen_stream(qwen("null"))),
        (QWEN_STREAM, qwen_stream(qwen("null"), qwen_error("InternalError.Algo", "Inference failed"))),
        (QWEN, plain(qwen("null"), x_dashscope_partialresponse="true")),
        *ended_in("error_finish"),
    ],
    limits=[
        (
            CHAT,
            error(
                429,
                "insufficient_quota",
                f"{QUOTA} See help.aliyun.com/zh/model-studio/error-code#token-limit",
            ),
        ),
        (
            CHAT,
            error(429, "insufficient_quota", "Allocated quota exceeded, please increase your quota limit."),
        ),
        (QWEN_STREAM, qwen_stream(qwen_error("Throttling.RateQuota", "Requests rate limit exceeded"))),
    ],
    refusals=[
        (CHAT, error(429, "insufficient_quota", "Free allocated quota exceeded. See error-code#token-limit")),
        (CHAT, error(429, "throttling", "month allocated quota exceeded")),
        (QWEN, plain(qwen_error("PostpaidBillOverdue", "The postpaid bill is overdue."), 429)),
        (QWEN_STREAM, qwen_stream(qwen_error("Arrearage", "Access denied"))),
        (STREAM, sse({"error": {"code": "data_inspection_failed"}})),
    ],
    stopped=[
        (QWEN_STREAM, qwen_stream(qwen("null"), qwen_error("DataInspectionFailed", UNFIT))),
        (STREAM, sse(delta(), {"error": {"code": 502, "message": UNFIT}})),
    ],
    counts=[
        (QWEN, plain(qwen(**HITS)), HIT),
        (QWEN, plain(qwen(cached_tokens=60)), HIT),
        (QWEN, plain(qwen(plugins={"search": {"count": 2}})), spent(web_searches=2)),
        (QWEN_STREAM, qwen_stream(*(qwen("null", output_tokens=n) for n in range(19)), qwen()), spent()),
        (
            QWEN._replace(path="/api/v1/services/embeddings/text-embedding/text-embedding"),
            plain({"output": {"embeddings": []}, "usage": {"total_tokens": 7}}),
            {"input_tokens": 7},
        ),
        # With no counts. Qwen puts a hundred characters at 56 to 67 tokens.
        (STREAM.asking(messages=[{"content": POEM}]), sse(delta("stop", text=POEM), DONE), spent(66, 65)),
    ],
    later=[
        ("background", Call("/api/v1/services/aigc/text2image/image-synthesis", QWEN.body, None, ASYNC)),
        ("background", Call("/api/v1/services/audio/asr/transcription", QWEN.body, None, ASYNC)),
        ("sessions", Call("/api/v1/agentstudio/sessions", {"agent": "a1"})),
        ("tuning", Call("/api/v1/fine-tunes", M)),
    ],
    free=[Call("/api/v1/tokenizer", QWEN.body)],
)
SAMPLES["GLM"] = Samples(
    halves=[*ended_in("network_error"), (CHAT, chat("stop", "network_error"))],
    limits=[
        (CHAT, error(429, "1302", "您当前使用该API的并发数过高，请降低并发，或联系客服增加限额。")),
        (STREAM, sse({"error": {"code": "1305", "message": "该模型当前访问量过大，请您稍后再试"}})),
    ],
    refusals=[
        (CHAT, error(429, "1113", "Insufficient balance or no resource package")),
        (CHAT, error(429, "1311", "当前订阅套餐暂未开放该模型权限")),
        # A gateway keeps the words, and loses the code.
        (CHAT, error(429, None, "余额不足或无可用资源包,请充值。")),
        (CHAT, error(500, None, UNSAFE)),
        (STREAM, sse({"error": {"message": "您的账户已欠费"}})),
        (STREAM, sse({"error": {"message": "您的账户已欠费"}})._replace(status=429)),
        *ended_in("sensitive"),
    ],
    stopped=[(STREAM, sse(delta(), {"error": {"code": "1301", "message": UNSAFE}}))],
    counts=[(STREAM, sse(delta("stop") | {"usage": used(**HITS)}, DONE), HIT)],
    later=[
        ("batches", Call("/api/paas/v4/async/chat/completions", CHAT.body)),
        ("videos", Call("/api/paas/v4/videos/generations", M | {"image_url": "a.png"})),
    ],
)
SAMPLES["Kimi"] = Samples(
    halves=[*ended_in("unexpected_state"), *ended_in("engine_overloaded")],
    limits=[
        (CHAT, error(429, None, "request reached organization max RPM: 20", type="rate_limit_reached_error")),
        (STREAM, sse({"error": {"type": "engine_overloaded_error"}})),
    ],
    refusals=[
        (CHAT, error(429, None, "Your account is suspended", type="exceeded_current_quota_error")),
        (
            CHAT,
            error(429, None, "request reached organization TPD rate limit", type="rate_limit_reached_error"),
        ),
        (STREAM, sse({"error": {"message": "The request was rejected because it was considered high risk"}})),
    ],
    counts=[
        (STREAM, sse(delta("stop", usage=used(cached_tokens=60)), DONE), HIT),
        (STREAM, sse(delta("stop", usage=used(cached_tokens=60)), {"usage": used(**HITS)}, DONE), HIT),
    ],
    free=[Call("/v1/tokenizers/estimate-token-count", CHAT.body)],
)
SAMPLES["Doubao"] = Samples(
    halves=[
        (STREAM, sse(delta(), {"error": {"code": "InternalServiceError", "type": "InternalServerError"}}))
    ],
    limits=[
        (CHAT, error(429, "RateLimitExceeded.EndpointTPMExceeded", type="TooManyRequests")),
        (CHAT, error(429, "QuotaExceeded", "The request has exceeded the quota.", type="TooManyRequests")),
    ],
    refusals=[
        (CHAT, error(429, "SetLimitExceeded", type="TooManyRequests")),
        (CHAT, error(429, "QuotaExceeded", "Your account has exhausted its free trial quota")),
        (STREAM, sse({"error": {"code": "AccountOverdueError", "type": "Forbidden"}})),
    ],
    stopped=[(STREAM, sse(delta(), {"error": {"code": "OutputTextSensitiveContentDetected"}}))],
    counts=[
        (RESPONSES, plain(response(usage=spent(tool_usage={"web_search": 2}))), spent(web_searches=2)),
        (
            Call("/api/v3/bots/chat/completions", CHAT.body),
            chat("stop", usage={}, bot_usage={"model_usage": [used(name="a"), used(name="b")]}),
            spent(200, 40),
        ),
    ],
    later=[
        ("videos", Call("/api/v3/contents/generations/tasks", M | {"content": []})),
        ("sessions", Call("/api/v3/sessions/s1/events", {"events": []})),
    ],
    free=[Call("/api/v3/tokenization", M | {"text": "Hi"})],
)
SAMPLES["MiniMax"] = Samples(
    halves=[(MINIMAX, chat("stop", base_resp={"status_code": 1013, "status_msg": "internal error"}))],
    limits=[(MINIMAX, minimax(1002, "rate limit"))],
    refusals=[
        (MINIMAX, minimax(1008, "insufficient balance")),
        (MESSAGES, plain(claude_error("rate_limit_error", "usage limit exceeded (2056)"), 429)),
        (MESSAGES, plain(claude_error("api_error", "input new_sensitive (1026)"), 500)),
    ],
    stopped=[(MINIMAX, chat("stop", base_resp={"status_code": 1027, "status_msg": "output new_sensitive"}))],
    counts=[(MINIMAX, chat("stop", usage=used(total_characters=0, **HITS)), HIT)],
)
SAMPLES["OpenRouter"] = Samples(
    halves=[
        *ended_in("error"),
        (STREAM, sse(delta(), delta("error") | {"error": {"code": 502, "message": "Provider disconnected"}})),
        (STREAM, sse(delta(), delta("stop", native_finish_reason="MALFORMED_FUNCTION_CALL"), DONE)),
    ],
    limits=[
        (CHAT, error(402, 402, metadata={"limit_source": "openrouter_in_flight_budget"})),
        (CHAT, error(200, 429, "Rate limited upstream")),
    ],
    refusals=[
        (CHAT, error(200, 402, "Insufficient credits")),
        (CHAT, error(429, 429, "Rate limit exceeded: free-models-per-day")),
    ],
    stopped=[(CHAT, plain(delta("error", error={"code": 403, "message": "Flagged"})))],
    counts=[
        (
            CHAT,
            chat("stop", usage=used(server_tool_use_details={"web_search_requests": 2})),
            spent(web_searches=2),
        )
    ],
)
SAMPLES["Mistral"] = Samples(
    halves=ended_in("error"),
    limits=[
        (CHAT, plain({"object": "error", "type": "service_tier_capacity_exceeded", "code": "3505"}, 429))
    ],
    refusals=[(CHAT, plain({"message": "Unauthorized"}, 401)), *ended_in("model_length")],
    counts=[
        (
            Call("/v1/ocr", M | {"document": {}}),
            plain({"pages": [], "usage_info": {"pages_processed": 3, "doc_size_bytes": 999}}),
            {"input_document_pages": 3},
        )
    ],
    later=[("batches", Call("/v1/batch/jobs", M | {"endpoint": "/v1/chat/completions"}))],
)
SAMPLES["Cohere"] = Samples(
    halves=[
        (COHERE, plain(cohere("ERROR"))),
        (COHERE_STREAM, cohere_stream()),
        (COHERE_STREAM, cohere_stream(finish_reason="TIMEOUT")),
        (COHERE_STREAM, cohere_stream(finish_reason="ERROR", error="internal")),
    ],
    limits=[(COHERE, plain({"message": "You are past the per minute request limit"}, 429))],
    refusals=[(COHERE, plain({"message": "Please add or update your payment method"}, 402))],
    counts=[
        (COHERE, COHERE.whole, spent()),
        (COHERE_STREAM, COHERE_STREAM.whole, spent()),
        (
            Call("/v2/rerank", M | {"query": "Hi"}),
            plain({"results": [], "meta": {"billed_units": {"search_units": 1}}}),
            {"rerank_searches": 1},
        ),
    ],
    free=[Call("/v1/tokenize", M | {"text": "Hi"})],
)
SAMPLES["Groq"] = Samples(
    halves=[(STREAM, sse(delta(), delta("stop") | {"x_groq": {"error": "over_capacity"}}, DONE))],
    limits=[
        (
            CHAT,
            error(429, "rate_limit_exceeded", "Upgrade at console.groq.com/settings/billing", type="tokens"),
        ),
        (CHAT, error(498, "capacity_exceeded")),
    ],
    refusals=[(CHAT, error(413, "rate_limit_exceeded", type="tokens"))],
    counts=[(STREAM, sse(delta("stop") | {"x_groq": {"usage": used(queue_time=0.02, **HITS)}}, DONE), HIT)],
)
SAMPLES["xAI"] = Samples(
    halves=[(STREAM, sse(delta(), {"code": "Internal error", "error": "Generation failed"}))],
    limits=[(CHAT, plain({"code": "Some resource has been exhausted", "error": "Too many requests"}, 429))],
    refusals=[
        (CHAT, plain({"error": "Your team has either used all available credits or reached its limit"}, 429))
    ],
    counts=[
        (
            CHAT,
            chat("stop", usage=used(total_tokens=150, completion_tokens_details={"reasoning_tokens": 30})),
            spent(100, 50, output_reasoning_tokens=30),
        ),
        (
            RESPONSES,
            plain(response(usage=spent(server_side_tool_usage_details={"web_search_calls": 2}))),
            spent(web_searches=2),
        ),
    ],
    free=[Call("/v1/tokenize-text", M | {"text": "Hi"})],
)
SAMPLES["Perplexity"] = Samples(
    halves=[(STREAM, sse(delta() | {"usage": used()}))],
    limits=[(CHAT, error(429, 429, type="request_rate_limit_exceeded"))],
    refusals=[(CHAT, error(401, 401, QUOTA, type="insufficient_quota"))],
    counts=[
        (
            CHAT,
            chat("stop", usage=used(citation_tokens=500, reasoning_tokens=70, num_search_queries=4)),
            spent(100, 590, output_citation_tokens=500, output_reasoning_tokens=70, web_searches=4),
        )
    ],
    later=[("batches", Call("/async/chat/completions", {"request": CHAT.body}))],
)
SAMPLES["Others"] = Samples(
    halves=[(CLOUDFLARE.asking(stream=True), sse({"response": HALF}))],
    limits=[
        (CHAT, plain({"message": "Request was rejected due to rate limiting. TPM limit reached."}, 429)),
        (CHAT, error(429, "rpm_rate_limit_exceeded", type="rate_limit_exceeded")),
    ],
    refusals=[
        (
            CHAT,
            plain({"code": 30001, "message": "Sorry, your account balance is insufficient", "data": None}),
        ),
        (STREAM, sse({"error": {"code": "system_unsafe", "type": "unsafe_request"}})),
    ],
    counts=[(CLOUDFLARE, CLOUDFLARE.whole, spent()), (CHAT, chat("normal"), spent())],
)
