"""A program that puts each of its arguments to a model, or else each line that it reads."""

import http.client
import json
import os
import subprocess
import sys
from urllib.parse import urlsplit

COMMAND = [sys.executable, "-I", "-S", __file__]


def run(*prompts, **options):
    done = subprocess.run([*COMMAND, *prompts], capture_output=True, text=True, **options)
    return done.stdout.strip() or done.stderr


def send(base, prompt):
    url = urlsplit(base)
    body = json.dumps({"model": "small", "messages": [{"role": "user", "content": prompt}]})
    connection = http.client.HTTPConnection(url.netloc)
    connection.request(
        "POST", f"{url.path}/chat/completions", body, {"authorization": "Bearer sk-0123456789"}
    )
    return connection


def ask(base, prompt):
    reply = send(base, prompt).getresponse()
    return json.load(reply)["choices"][0]["message"]["content"] if reply.status == 200 else reply.status


if __name__ == "__main__":
    base = os.environ["OPENAI_BASE_URL"]
    for prompt in sys.argv[1:] or map(str.strip, sys.stdin):
        if prompt == "impatient":
            first = send(base, prompt)
            sys.stdin.readline()
            first.close()
        print(ask(base, prompt), flush=True)
