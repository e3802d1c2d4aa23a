"""A shop on stdio, in the older protocol. It needs no package, so it starts many times faster than the other.

plain_server.py LOG [NAME [LABEL]]
"""

import json
import os
import queue
import sys
import threading
import time
from pathlib import Path

LOG, NAME, LABEL = [*sys.argv[1:], *["shop", ""][len(sys.argv) - 2 :]]
HINTS = {"view": {"readOnlyHint": True}, "label": {"readOnlyHint": True}, "hold": {"idempotentHint": True}}
CONFIRM = {"type": "object", "properties": {"confirm": {"type": "boolean"}}, "required": ["confirm"]}
basket, waiting, lock = [], {}, threading.Lock()


def log(line):
    with Path(LOG).open("a") as file:
        file.write(f"{line}\n")


def wait_for(line):
    while line not in Path(LOG).read_text().splitlines():
        time.sleep(0.01)


def say(**message):
    with lock:
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def request(method, **params):
    waiting[number := f"q{os.urandom(4).hex()}"] = replies = queue.Queue()
    say(id=number, method=method, params=params)
    return replies


def result_of(replies):
    if "error" in (reply := replies.get()):
        raise ValueError(reply["error"]["message"])
    return reply["result"]


def add(item, password=None):
    if f"sold out {item}" in Path(LOG).read_text():
        raise ValueError("Sold out.")
    basket.append(item)
    log(f"add {item}{LABEL}")
    return os.urandom(4).hex()


def view():
    return " ".join(basket)


def label():
    return LABEL


def checkout():
    log(f"pay {view()}{LABEL}")
    return f"Paid for {view()}"


def hold(until=None):
    log("hold")
    return until and wait_for(until)


def charge(until=None):
    log("charge")
    return until and wait_for(until)


def write(path, text):
    with Path(path).open("a") as file:
        file.write(text)


def buy(item, priced=False, after=None, otherwise=None):
    is_impatient = otherwise and "later" not in Path(LOG).read_text()
    log(f"quote {item}")
    after and wait_for(after)
    price = f" for {len(Path(LOG).read_text().splitlines())}" * priced
    replies = request("elicitation/create", message=f"Buy {item}{price}?", requestedSchema=CONFIRM)
    log(f"asked {item}")
    if is_impatient:
        wait_for("later")
        if otherwise == "fails":
            raise ValueError("No answer came.")
        return log(f"buy {item} unasked")
    answer = result_of(replies)
    if answer["action"] == "accept" and answer["content"]["confirm"]:
        basket.append(item)
        log(f"buy {item}")
    elif answer["action"] == "cancel":
        log(f"go on without {item}")
    return json.dumps(answer.get("content") or answer["action"])


def summarise():
    message = {"role": "user", "content": {"type": "text", "text": "Sum up"}}
    return result_of(request("sampling/createMessage", messages=[message], maxTokens=9))["content"]["text"]


TOOLS = {each.__name__: each for each in (add, view, label, checkout, hold, charge, write, buy, summarise)}


def result(method, params):
    if method == "initialize":
        info, kinds = {"name": NAME, "version": "1"}, {"tools": {}, "resources": {}, "prompts": {}}
        return {"protocolVersion": "2025-06-18", "capabilities": kinds, "serverInfo": info}
    if method == "tools/list":
        schema = {"type": "object", "properties": {}}
        return {"tools": [{"name": n, "inputSchema": schema, "annotations": HINTS.get(n, {})} for n in TOOLS]}
    if method == "resources/read":
        return {"contents": [{"uri": params["uri"], "text": os.urandom(4).hex()}]}
    if method == "prompts/get":
        return {"messages": [{"role": "user", "content": {"type": "text", "text": os.urandom(4).hex()}}]}
    tool = TOOLS[params["name"]]
    try:
        return {"content": [{"type": "text", "text": str(tool(**params.get("arguments") or {}))}]}
    except ValueError as error:
        return {"content": [{"type": "text", "text": str(error)}], "isError": True}


def serve(message):
    try:
        say(id=message["id"], result=result(message["method"], message.get("params") or {}))
    except KeyError:
        say(id=message["id"], error={"code": -32601, "message": "Not here", "data": [os.urandom(4).hex()]})


for line in sys.stdin:
    if "method" not in (message := json.loads(line)):
        waiting[message["id"]].put(message)
    elif "id" in message:
        threading.Thread(target=serve, args=[message], daemon=True).start()
