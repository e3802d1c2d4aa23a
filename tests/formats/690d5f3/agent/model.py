"""A model behind httpx, which needs no network. The start of the last message says how it behaves."""

import hashlib
import json

import effects
import httpx

PRICES = {"m": (100, 500)}  # so that a reply, of 100 and 20 tokens, costs $0.02
USAGE = {"prompt_tokens": 100, "completion_tokens": 20}
SYSTEM = {"role": "system", "content": "You plan trips. " * 8}
NOISE = hashlib.shake_128().hexdigest(16_000)  # over 16 KiB when compressed, so its reply goes to S3


def serve(request):
    body = json.loads(request.content)
    prompt = body["messages"][-1]["content"].partition(":")[0]
    text = effects.work(f"model {prompt}") + f" {NOISE}" * (prompt == "large")
    if prompt == "refused":
        return httpx.Response(400, json={"error": {"message": text}})
    if prompt == "lost":
        raise httpx.ReadTimeout("The model did not answer.")
    if prompt == "limited" and effects.release == "then":
        return httpx.Response(429, headers={"retry-after": "60"}, json={"error": {"message": text}})
    if request.url.path.endswith("/messages"):
        usage = {"input_tokens": 100, "output_tokens": 20}
        content = [{"type": "text", "text": text}]
        return httpx.Response(200, json={"type": "message", "content": content, "usage": usage})
    if body.get("stream"):
        return httpx.Response(200, headers={"content-type": "text/event-stream"}, content=events(text))
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    return httpx.Response(200, json={"choices": [choice], "usage": USAGE})


def events(text):
    chunks = [{"choices": [{"index": 0, "delta": {"content": part}}]} for part in (text[:5], text[5:])]
    chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}], "usage": USAGE})
    return "".join(f"data: {each}\n\n" for each in [*map(json.dumps, chunks), "[DONE]"])


OPTIONS = {"base_url": "http://model.test/v1", "transport": httpx.MockTransport(serve), "trust_env": False}
client, async_client = httpx.Client(**OPTIONS), httpx.AsyncClient(**OPTIONS)


def chat(*said, **more):
    """`user` is a label that the model never reads, so it may differ in a replay."""
    messages = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(said)]
    return {"model": "m", "messages": [SYSTEM, *messages], "user": effects.release, **more}


def read(response):
    return response.raise_for_status().json()["choices"][0]["message"]["content"]


def ask(*said):
    return read(client.post("/chat/completions", json=chat(*said)))


async def ask_async(*said):
    return read(await async_client.post("/chat/completions", json=chat(*said)))


def ask_anthropic(prompt):
    body = {"model": "m", "max_tokens": 50, "messages": [{"role": "user", "content": prompt}]}
    return client.post("/messages", json=body).json()["content"][0]["text"]


def stream(*said):
    body = chat(*said, stream=True, stream_options={"include_usage": True})
    with client.stream("POST", "/chat/completions", json=body) as response:
        chunks = [json.loads(line[6:]) for line in response.iter_lines() if line.startswith("data: {")]
    return "".join(chunk["choices"][0]["delta"].get("content", "") for chunk in chunks)
