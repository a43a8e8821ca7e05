"""A small ACP agent. Its variables say what it spends time on."""

import builtins
import importlib
import json
import os
import sys
import time
import urllib.request


def check_schemas():
    until = time.thread_time() + float(os.environ["CHECK_MS"]) / 1000
    while time.thread_time() < until:
        pass


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def answer(params):
    if "CHECK_MS" in os.environ:
        check_schemas()
    body = {"model": os.environ["OPENAI_MODEL"], "messages": [{"role": "user", "content": params["prompt"][0]["text"]}]}
    with urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json.dumps(body).encode()) as reply:
        content = {"type": "text", "text": json.load(reply)["choices"][0]["message"]["content"]}
    update = {"sessionUpdate": "agent_message_chunk", "content": content}
    send(method="session/update", params={"sessionId": params["sessionId"], "update": update})
    return {"stopReason": "end_turn"}


assert builtins.has_own_customization
if "IMPORT" in os.environ:
    importlib.import_module(os.environ["IMPORT"])
for line in sys.stdin:
    request = json.loads(line)
    if request["method"] == "initialize":
        send(id=request["id"], result={"protocolVersion": 1})
    elif request["method"] == "session/new":
        send(id=request["id"], result={"sessionId": f"s{request['id']}"})
    elif request["method"] == "session/prompt":
        send(id=request["id"], result=answer(request["params"]))
