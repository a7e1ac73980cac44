"""Starts a command that serves Ollama's API on loopback, asks one question, and ends it.

usage: ask.py COMMAND...
"""

import http.client
import json
import subprocess
import sys
import time

MODEL = "models.test/library/model"
QUESTION = {"model": MODEL, "prompt": "Hello", "stream": False, "options": {"num_predict": 4}}


def ask(server):
    while server.poll() is None:
        connection = http.client.HTTPConnection("127.0.0.1", 11434)
        try:
            connection.request("POST", "/api/generate", json.dumps(QUESTION))
            return json.load(connection.getresponse())
        except ConnectionRefusedError:
            time.sleep(0.1)
    raise SystemExit(f"the server exited with {server.returncode}")


with subprocess.Popen(sys.argv[1:]) as server:
    try:
        print("answer_tokens", ask(server)["eval_count"], flush=True)
    finally:
        server.terminate()
