"""Uses LMDeploy from Python, as the cells of a notebook would.

usage: notebook.py once|twice|close-first WxH,... [NAME=VALUE...]
       notebook.py linger COMMAND...

Asks about each image; `twice` and `close-first` build the pipeline again before the last.
`linger` keeps a pipeline while another command runs.
"""

import ast
import os
import subprocess
import sys

from lmdeploy import GenerationConfig, TurbomindEngineConfig, pipeline
from PIL import Image

NEW_TOKENS = 4


def ask(pipe, size):
    image = Image.new("RGB", tuple(map(int, size.split("x"))))
    config = GenerationConfig(max_new_tokens=NEW_TOKENS, ignore_eos=True)
    return pipe(("Describe it.", image), gen_config=config).generate_token_len == NEW_TOKENS


def main(how, images, *settings):
    pairs = (setting.split("=") for setting in settings)
    config = TurbomindEngineConfig(**{name: ast.literal_eval(value) for name, value in pairs})
    *others, last = images.split(",")
    pipe = pipeline("model", backend_config=config, log_level="INFO")
    answered = sum(ask(pipe, size) for size in others)
    print("answered", answered, flush=True)
    if how == "close-first":
        pipe.close()
    if how != "once":
        pipe = pipeline("model", backend_config=config, log_level="INFO")
    print("answered", answered + ask(pipe, last), flush=True)


def linger(*command):
    with pipeline("model"):
        print("stranger", os.getpid(), flush=True)
        subprocess.run(command, check=False)


if __name__ == "__main__":
    if sys.argv[1] == "linger":
        linger(*sys.argv[2:])
    else:
        main(*sys.argv[1:])
