"""Starts a server with OpenAI's API on loopback, asks it about black images, and ends it.

usage: ask.py READY WxH,... COMMAND...

READY is the text that the server logs when it has started. An image of 0x0 stands for none, and
`+` joins several into one request. Standard error must be a file, which gets the log. Prints how
many requests were answered.
"""

import base64
import contextlib
import http.client
import json
import struct
import subprocess
import sys
import time
import zlib
from pathlib import Path

HOST, PORT, MODEL = "127.0.0.1", 8000, "model"
NEW_TOKENS = 4


def black_png(width, height):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    rows = b"IDAT" + zlib.compress(bytes((1 + 3 * width) * height))
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, (header, rows, b"IEND")))


def is_answered(images):
    content = [{"type": "text", "text": "Describe it."}]
    for width, height in (map(int, image.split("x")) for image in images.split("+")):
        if width:
            url = "data:image/png;base64," + base64.b64encode(black_png(width, height)).decode()
            content.insert(-1, {"type": "image_url", "image_url": {"url": url}})
    body = {"model": MODEL, "messages": [{"role": "user", "content": content}]}
    body |= {"max_tokens": NEW_TOKENS, "ignore_eos": True, "temperature": 0}
    connection = http.client.HTTPConnection(HOST, PORT)
    try:
        headers = {"Content-Type": "application/json"}
        connection.request("POST", "/v1/chat/completions", json.dumps(body), headers)
        reply = connection.getresponse()
        return reply.status == 200 and json.load(reply)["usage"]["completion_tokens"] == NEW_TOKENS
    except OSError:
        return False


def main(ready, images, *command):
    server = subprocess.Popen(command, stdout=sys.stderr)
    while server.poll() is None and ready.encode() not in Path("/proc/self/fd/2").read_bytes():
        time.sleep(0.5)
    answered = sum(map(is_answered, images.split(",")))
    server.terminate()
    with contextlib.suppress(subprocess.TimeoutExpired):  # the caller kills what is left
        server.wait(timeout=30)
    print(f"answered {answered}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
