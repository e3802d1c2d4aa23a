"""Each API's paths, endings, errors and counts, in the shapes that its own SDK declares."""

import base64
import json
import time
from email.utils import formatdate

import pytest

from finch_agent.adapters.models.apis import recognise
from finch_agent.adapters.models.counts import reported
from finch_agent.adapters.models.events import read_events
from finch_agent.adapters.models.exchange import Reply, read_request
from finch_agent.adapters.models.verdicts import judge, retry_after
from finch_devkit.testing.model.dialects import aws_frame
from tests.models.replies import plain, sse

BODY = {"model": "m", "messages": [], "input": "Hello", "prompt": "Hello", "max_tokens": 9}
CHAT, RESPONSES, MESSAGES = "/v1/chat/completions", "/v1/responses", "/v1/messages"
GEMINI, CONVERSE = "/v1beta/models/g:streamGenerateContent?alt=sse", "/model/c/converse-stream"
VERTEX = "/v1/projects/p/locations/l/publishers"


def verdict(path, reply):
    request = read_request(recognise("POST", f"http://model.test{path}"), {}, json.dumps(BODY).encode())
    return judge(request, reply, *read_events(reply.headers.get("content-type", ""), reply.body))


def frames(*events):
    body = b"".join(aws_frame({header: kind}, payload) for header, kind, payload in events)
    return Reply(200, {"content-type": "application/vnd.amazon.eventstream"}, body)


def chunk(event):
    return ":event-type", "chunk", {"bytes": base64.b64encode(json.dumps(event).encode()).decode()}


@pytest.mark.parametrize(
    ("path", "api", "model"),
    [
        ("/openai/v1/chat/completions/", "chat", ""),
        ("/openai/deployments/mine/chat/completions?api-version=1", "chat", "mine"),
        ("/v1/completions", "completions", ""),
        ("/v1/responses?beta=true", "responses", ""),
        ("/v1/images/edits", "images", ""),
        ("/anthropic/v1/messages?beta=true", "anthropic", ""),
        (f"{VERTEX}/anthropic/models/claude-x@20250101:streamRawPredict", "anthropic", "claude-x"),
        (
            "/model/arn%3Aaws%3Abedrock%3A%3Aprofile%2Fus.a.b-v1%3A0/converse",
            "converse",
            "arn:aws:bedrock::profile/us.a.b-v1:0",
        ),
        ("/model/a.b/invoke-with-response-stream", "invoke", "a.b"),
        (f"{VERTEX}/google/models/gemini-x:generateContent", "gemini", "gemini-x"),
        ("/v1beta/models/e:batchEmbedContents", "gemini-embeddings", "e"),
        ("/v1beta/interactions", "interactions", ""),
        ("/v1/messages/batches", "batches", ""),
    ],
)
def test_a_path_names_its_api_and_perhaps_its_model(path, api, model):
    route = recognise("POST", f"https://model.test{path}")
    assert (route.api.name, route.model) == (api, model)


WORD, STOP = (
    {"choices": [{"delta": {"content": "Hi"}}]},
    {"choices": [{"delta": {}, "finish_reason": "stop"}]},
)
START = ":event-type", "messageStart", {}


@pytest.mark.parametrize(
    ("path", "reply"),
    [
        (CHAT, sse(WORD, "data: [DONE]")),
        (CHAT, sse(": keep-alive", WORD, STOP, end="\r\n\r\n")),
        (CHAT, sse(WORD, STOP, "data: [DONE]", end="\n")),
        (CHAT, sse(WORD, {"choices": [{"index": 1, "finish_reason": "tool_calls"}]}, "data: [DONE]")),
        (CHAT, sse(WORD, STOP)._replace(lost="connection")),
        (CHAT, sse({"choices": [{"delta": {"content": '{"error": "a\u2028b"}'}}], "error": None}, STOP)),
        (RESPONSES, sse({"type": "response.incomplete", "response": {"error": None}})),
        (GEMINI, sse({"promptFeedback": {"blockReason": "SAFETY"}})),
        ("/v1/images/generations", sse({"type": "image_generation.completed"})),
        ("/v1/audio/transcriptions", sse({"type": "transcript.text.done"})),
        ("/v1/audio/transcriptions", Reply(200, {"content-type": "text/plain"}, b"")),
        ("/v1/audio/speech", Reply(200, {"content-type": "audio/mpeg"}, b"\xff\xfb")),
        ("/v1beta/interactions", sse({"event_type": "interaction.completed"})),
    ],
)
def test_a_whole_reply_succeeds(path, reply):
    assert verdict(path, reply).error == ""


@pytest.mark.parametrize(
    ("path", "reply"),
    [
        (CHAT, sse(WORD)),
        (CHAT, sse(WORD, 'data: {"choices": [{"finish_reason": "st')),
        (CHAT, Reply(200, {"content-type": "text/html"}, b"<h1>Bad gateway</h1>")),
        (CHAT, Reply(200, {"content-type": "application/json"}, b"")),
        (RESPONSES, sse({"type": "response.output_text.done"})),
        (MESSAGES, sse({"type": "message_delta"})),
        (GEMINI, sse({"candidates": [{"content": {}}]})),
        (CONVERSE, frames(START)),
        (CONVERSE, frames(START)._replace(body=frames(START, (":event-type", "messageStop", {})).body[:-3])),
        ("/v1/audio/speech", Reply(200, {"content-type": "audio/mpeg"}, b"\xff\xfb", "connection")),
    ],
)
def test_a_reply_that_stops_short_is_tried_again(path, reply):
    assert verdict(path, reply)[1:3] == (True, True)


@pytest.mark.parametrize(
    ("path", "reply", "transient"),
    [
        (CHAT, sse({"error": {"type": "server_error"}}, "data: [DONE]"), True),
        (CHAT, sse({"error": {"code": "insufficient_quota"}}), False),
        (CHAT, plain({"error": {"code": 502, "message": "Upstream"}}), True),
        (CHAT, plain({"error": {"code": 402}}), False),
        (CHAT, sse({"error": "Out of memory"}), True),
        (RESPONSES, sse({"type": "response.failed", "response": {"error": {"code": "server_error"}}}), True),
        (RESPONSES, sse({"type": "error", "code": "rate_limit_exceeded"}), True),
        (RESPONSES, plain({"status": "failed", "error": {"code": "invalid_prompt"}}), False),
        (MESSAGES, sse({"type": "error", "error": {"type": "overloaded_error"}}), True),
        (MESSAGES, sse({"type": "error", "error": {"type": "invalid_request_error"}}), False),
        (GEMINI, sse({"candidates": []}, json.dumps({"error": {"code": 503}}, indent=2)), True),
        (CONVERSE, frames(START, (":exception-type", "throttlingException", {})), True),
        (CONVERSE, frames(START, (":exception-type", "validationException", {})), False),
        (CHAT, Reply(500, {"x-should-retry": "false"}), False),
    ],
)
def test_an_error_is_tried_again_only_if_it_may_pass(path, reply, transient):
    found = verdict(path, reply)
    assert (bool(found.error), found.transient, found.cut_short) == (True, transient, False)


CACHED = {"input_tokens": 100, "output_tokens": 20, "cache_read_tokens": 60}


@pytest.mark.parametrize(
    ("path", "reply", "tokens"),
    [
        (
            CHAT,
            plain(
                {
                    "usage": {
                        "prompt_tokens": 100,
                        "completion_tokens": 20,
                        "prompt_tokens_details": {"cached_tokens": 60},
                    }
                }
            ),
            CACHED,
        ),
        (
            CHAT,
            plain({"usage": {"prompt_tokens": 9, "completion_tokens": 1, "total_tokens": 30}}),
            {"input_tokens": 9, "output_tokens": 21},
        ),
        (
            RESPONSES,
            plain(
                {
                    "usage": {
                        "input_tokens": 100,
                        "output_tokens": 20,
                        "input_tokens_details": {"cached_tokens": 60},
                    }
                }
            ),
            CACHED,
        ),
        (
            MESSAGES,
            sse(
                {"type": "ping"},
                {
                    "message": {
                        "usage": {"input_tokens": 40, "cache_read_input_tokens": 60, "output_tokens": 1}
                    }
                },
                *[{"type": "content_block_delta"}] * 5,
                {"usage": {"input_tokens": None, "output_tokens": 20}},
                {"type": "message_stop"},
            ),
            CACHED,
        ),
        (
            "/model/c/converse",
            plain({"usage": {"inputTokens": 40, "cacheReadInputTokens": 60, "outputTokens": 20}}),
            CACHED,
        ),
        (
            "/model/c/invoke-with-response-stream",
            frames(
                chunk({"amazon-bedrock-invocationMetrics": {"inputTokenCount": 7, "outputTokenCount": 2}})
            ),
            {"input_tokens": 7, "output_tokens": 2},
        ),
        (
            "/v1beta/models/g:generateContent",
            plain(
                {
                    "usageMetadata": {
                        "promptTokenCount": 9,
                        "candidatesTokenCount": 5,
                        "thoughtsTokenCount": 15,
                        "candidatesTokensDetails": [
                            {"modality": "TEXT", "tokenCount": 1},
                            {"modality": "IMAGE", "tokenCount": 4},
                        ],
                    }
                }
            ),
            {"input_tokens": 9, "output_tokens": 20, "output_image_tokens": 4},
        ),
        (
            "/v1/audio/transcriptions",
            plain({"usage": {"type": "duration", "seconds": 8.5}}),
            {"audio_seconds": 8.5, "input_audio_seconds": 8.5},
        ),
        (
            RESPONSES,
            plain({"output": 5, "usage": {"input_tokens": 9, "output_tokens": 10**400}}),
            {"input_tokens": 9},
        ),
        ("/v1/audio/speech", Reply(200, {}, b"\xff\xfb"), {"input_characters": 5}),
        ("/v1/images/generations", plain({"data": []}), None),
    ],
)
def test_counts_are_read_as_totals_and_their_parts(path, reply, tokens):
    request = read_request(recognise("POST", f"http://model.test{path}"), {}, json.dumps(BODY).encode())
    charges = reported(request, reply, read_events(reply.headers.get("content-type", ""), reply.body)[0])
    assert (charges and charges[0].tokens) == tokens


@pytest.mark.parametrize(
    ("headers", "body", "seconds"),
    [
        ({"retry-after": " 7 "}, b"", 7),
        ({"retry-after": "7", "retry-after-ms": "250"}, b"", 0.25),
        ({"retry-after": formatdate(time.time() - 60, usegmt=True)}, b"", 0),
        ({}, b'{"error": {"details": [{"retryDelay": "34s"}]}}', 34),
        ({"retry-after": "soon"}, b"", None),
        ({"retry-after": "nan"}, b"", None),
    ],
)
def test_a_services_own_wait_is_read(headers, body, seconds):
    assert retry_after(Reply(429, headers, body)) == seconds
