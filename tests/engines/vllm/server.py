"""Starts an unmodified vLLM under the tracer on the simulated GPU, and talks to it."""

import base64
import contextlib
import functools
import io
import itertools
import json
import shutil
import signal
import time
import wave
from pathlib import Path

from tests import network
from tests.engines import harness, install, simulate
from tests.engines.serving.ask import black_png
from tests.support import Run

HERE = Path(__file__).parent
OLD, NEW, NEWEST = "0.10.2", "0.35.0", "0.36.0"
HOST, PORT = "127.0.0.1", 8000
SAMPLE_RATE_HZ = 16000
_SERIALS = itertools.count()


@functools.cache
def prepare(version):
    """Returns the folder of vLLM's commands, and its environment."""
    venv = install.from_pypi(f"vllm-{version}", HERE / f"requirements-{version}.txt")
    env = simulate.environment()
    caches = install.CACHE / f"vllm-{version}.compiled"
    audio = install.layer_from_pypi(
        "vllm-audio", HERE / "requirements-audio.txt", venv / "bin" / "python"
    )
    return venv / "bin", {
        **env,
        "PYTHONPATH": f"{env['PYTHONPATH']}:{audio}:{HERE / 'inside'}",
        "SIM_COLLECT_LATE": 1,
        "SIM_SKIP_MATRICES": 1,
        "VLLM_HOST_IP": HOST,
        "TRITON_CACHE_DIR": caches / "triton",
        "VLLM_CACHE_ROOT": caches / "vllm",
        "HF_HOME": caches / "huggingface",
        "FLASHINFER_WORKSPACE_BASE": caches,
        "VLLM_LOGGING_LEVEL": "DEBUG",  # for the profile's figures
        # By default vLLM would fill the pipe of its standard output, which nobody reads meanwhile.
        "VLLM_LOGGING_STREAM": "ext://sys.stderr",
    }


def _as_on_a_first_start(settings, folder):
    """Compiling a model takes GPU memory, which a cached graph would not. So a run keeps nothing
    of an earlier one's, but what vLLM has learnt of its own classes."""
    classes, cache = settings["VLLM_CACHE_ROOT"] / "modelinfos", folder / "cache"
    classes.mkdir(parents=True, exist_ok=True)
    shutil.rmtree(cache, ignore_errors=True)
    cache.mkdir()
    (cache / classes.name).symlink_to(classes)
    return settings | {"VLLM_CACHE_ROOT": cache}


def _medium(kind, url):
    """Each has an id of its own, or vLLM would encode equal ones only once."""
    return {"type": f"{kind}_url", f"{kind}_url": {"url": url}, "uuid": f"medium-{next(_SERIALS)}"}


def image(width, height):
    png = base64.b64encode(black_png(width, height)).decode()
    return _medium("image", f"data:image/png;base64,{png}")


def video(width, height, frames):
    """vLLM takes a list of pictures for a video. It calls them JPEG, and reads any format."""
    pictures = ",".join([base64.b64encode(black_png(width, height)).decode()] * frames)
    return _medium("video", f"data:video/jpeg;base64,{pictures}")


def silent_wav(seconds):
    file = io.BytesIO()
    with wave.open(file, "wb") as sound:
        sound.setparams((1, 2, SAMPLE_RATE_HZ, 0, "NONE", ""))
        sound.writeframes(bytes(2 * SAMPLE_RATE_HZ * seconds))
    return file.getvalue()


def audio(seconds):
    wav = base64.b64encode(silent_wav(seconds)).decode()
    return _medium("audio", f"data:audio/wav;base64,{wav}")


def run_script(version, folder, source, *, gpus, env):
    """Runs a Python program, which is given the model's folder, to its end."""
    commands, settings = prepare(version)
    (folder / "main.py").write_text(source)
    env = _as_on_a_first_start(settings, folder) | env
    env |= {"VLLM_WORKER_MULTIPROC_METHOD": "spawn"}  # 0.10.2 would fork after using CUDA
    run = Run([commands / "python", "main.py", "model"], folder, gpus=gpus, env=env)
    try:
        return run.finish(harness.PATIENCE_S)
    finally:
        run.kill()


class Server:
    """`vllm serve`, for the model in `folder`. As a context, it has ended afterwards."""

    def __init__(self, version, folder, flags, *, gpus, env, wrapper=()):
        commands, settings = prepare(version)
        command = [commands / "python", commands / "vllm", "serve", "model", "--load-format=dummy"]
        command += ["--host", HOST, "--port", PORT, *flags]
        env = _as_on_a_first_start(settings, folder) | env
        self.run = Run([*wrapper, *command], folder, gpus=gpus, env=env)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self.run.child.send_signal(signal.SIGINT)
            self.run.finish()
        finally:
            self.run.kill()

    def starts(self):
        """Waits until it is ready, or has ended."""
        deadline = time.monotonic() + harness.PATIENCE_S
        while "Application startup complete" not in self.run.stderr:
            if self.run.child.poll() is not None:
                return False
            if time.monotonic() > deadline:
                raise AssertionError(f"vLLM hangs:\n{self.run.stderr[-20000:]}")
            time.sleep(0.05)
        return True

    def post(self, path, body=None, content_type="application/json"):
        """Sends bytes as they are, and all else as JSON. Returns the reply's status and text."""
        connection = network.Connection(self.run.pid, PORT, harness.PATIENCE_S)
        with contextlib.closing(connection):
            data = body if isinstance(body, bytes) else json.dumps(body or {})
            connection.request("POST", path, data, {"Content-Type": content_type})
            reply = connection.getresponse()
            return reply.status, reply.read().decode()

    def ask(self, *media, text="Describe it.", **options):
        """Asks for four tokens about the results of `image`, `video` and `audio`."""
        messages = [{"role": "user", "content": [*media, {"type": "text", "text": text}]}]
        body = {"model": "model", "messages": messages, "max_tokens": 4, "temperature": 0}
        return self.post("/v1/chat/completions", body | options)

    def transcribe(self, seconds):
        fields = {"model": b"model", "language": b"en", "max_completion_tokens": b"4"}
        fields['file"; filename="clip.wav'] = silent_wav(seconds)
        head = '--part\r\nContent-Disposition: form-data; name="{}"\r\n\r\n'
        form = b"".join(
            head.format(name).encode() + data + b"\r\n" for name, data in fields.items()
        )
        return self.post(
            "/v1/audio/transcriptions", form + b"--part--\r\n", "multipart/form-data; boundary=part"
        )
