"""Runs one scene, by its name, on a toy of vLLM. It prints `name number` lines."""

import contextlib
import gc
import itertools
import logging
import os
import sys
import threading
import time
import weakref

from toy import mark
from toy_vllm import Bag, Cache, EngineCore, Worker, configure, fail, refuse, work

SMALL, LARGE = ("image", [[1, 30, 40]]), ("image", [[1, 256, 256]])


def settings():
    worker = Worker()
    worker.load_model()
    mark("changed")
    cache = worker.vllm_config.cache_config
    vars(cache).update({f"a{index}": index for index in range(300)}, cache_dtype="fp8")
    del cache.block_size
    cache.num_gpu_blocks_override = 70000
    worker.load_model()
    mark("failed")
    cache.gpu_memory_utilization = 0.5
    worker.load_model(fail)


def changed_engine():
    """Values of other types, and values that only code would give."""

    class Computed(Cache):
        cache_dtype = property(lambda self: os._exit(3))

        def __getattr__(self, name):
            os._exit(4)

    class Guarded(dict):
        __getitem__ = __iter__ = __len__ = __bool__ = keys = items = lambda *_: os._exit(5)

    config = configure()
    cache = config.cache_config = Computed()
    cache.gpu_memory_utilization, cache.kv_cache_memory_bytes = [0.7], 1 << 70
    cache.block_size, cache.num_gpu_blocks_override = "16", float("nan")
    config.scheduler_config = config
    loop = Guarded()
    loop["size"] = loop
    config.model_config = Bag(max_model_len=object(), enforce_eager=True)
    config.model_config.multimodal_config = Bag(mm_processor_kwargs=[loop], limit_per_prompt=7)
    worker = Worker(config)
    worker.load_model()
    worker.execute_model(Bag(num_scheduled_tokens=loop, total_num_scheduled_tokens=-1), (), work)
    worker.execute_model(None, (), fail)


def inputs():
    worker = Worker()
    worker.determine_available_memory([[1, 512, 512]])
    worker.step(["first"], LARGE, then=fail)
    worker.step(["a"], SMALL)
    worker.step(["b"], ("image", [[1, 44, 80]]), ("video", [[4, 28, 28]]))
    worker.step(["c"], SMALL)
    worker.step(["grö\nße", "\U0001f600"], ("image", [[1, 20, 30], [1, 96, 128]]), then=fail)
    worker.step(["d"], ("image", [[1, 60, 80]]), ("video", [[12, 56, 56]]), then=fail)
    worker.step(["e"], ("image", [[1, 60, 80]]), then=fail)
    worker.step(["f", "g" * 500], then=fail, tokens=1024)


def exceptions():
    def caught(function, *arguments, then=str):
        try:
            function(*arguments)
        except Exception as error:
            then(error)

    work()
    mark("quiet")
    caught(int, "x")
    mark("logged")
    caught({}.__getitem__, "x", then=logging.exception)
    mark("refused")
    caught(refuse, -5, 700)
    mark("uncaught")
    refuse(300, 700)


def readiness():
    """An idle engine allocates nothing."""
    core = EngineCore(work)
    core.run_busy_loop(lambda: (print("ready", flush=True), sys.stdin.read()))


def untouched():
    """With a collection at every allocation of an object."""
    config, calls, collections = configure(), [], []
    worker, cache = Worker(config), config.cache_config

    def books():
        objects = (worker, config, cache, cache.kv_cache_memory_bytes, LARGE[1])
        return [*map(sys.getrefcount, objects), *map(len, map(gc.get_referents, objects))]

    def profile(frame, event, _):
        if event == "call":
            calls.append(frame.f_code.co_name)

    before = books()
    gc.callbacks.append(lambda *_: collections.append(0))
    gc.set_threshold(1, 1, 1)
    for _ in range(3):
        worker.step(["a"], SMALL)
        worker.step(["b"], LARGE, then=fail)
    gc.callbacks.clear()
    gc.disable()
    print("changed", int(books() != before))
    print("collected", int(len(collections) > 10))

    reference = weakref.ref(cache)
    worker = config = cache = None
    print("kept", int(reference() is not None))

    worker = Worker()
    sys.setprofile(profile)
    worker.load_model(fail)
    sys.setprofile(None)
    own = {"load_model", "fail", "torch_fails", "__init__", "__enter__", "__exit__"}
    print("other_calls", len(set(calls) - own))


def churn(worker, is_over):
    """Frees, moves and resizes all that is being read, with other numbers nearby."""
    for index in itertools.count():
        config = configure()
        config.model_config.max_model_len = 8000 + 1000 * (index % 2)
        worker.vllm_config = config
        cache = vars(config.cache_config)
        cache.update({f"a{key}": [123456 + key, 0.125 + key] for key in range(index % 50)})
        if is_over():
            return


def serve(worker, steps):
    for _ in steps:
        worker.step(["a"], SMALL)
        worker.step(["b"], LARGE, then=fail)


def start(function, *arguments):
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


def threads():
    sys.setswitchinterval(1e-5)
    worker = Worker()
    servers = [start(serve, worker, range(20)) for _ in range(3)]
    churn(worker, lambda: not any(thread.is_alive() for thread in servers))


def forks():
    sys.setswitchinterval(1e-5)
    worker, over = Worker(), threading.Event()
    worker.load_model()
    server = start(serve, worker, iter(over.is_set, True))
    for index in range(8):
        child = os.fork()
        if not child:
            worker.vllm_config.model_config.max_model_len = 100 + index
            worker.step(["child"], LARGE, then=fail)
            os._exit(0)
        print(f"child_{child}", os.waitpid(child, 0)[1] or 100 + index, flush=True)
    over.set()
    server.join()


def shutdown():
    class Straggler:
        def __del__(self, worker=Worker(), refuse=refuse, suppress=contextlib.suppress):  # noqa: B008
            with suppress(Exception):
                worker.step(["late"], LARGE, then=fail)
            try:
                refuse(300, 700)
            except Exception as error:
                error.__str__()

    threading.straggler = Straggler()
    start(EngineCore, lambda: serve(Worker(), itertools.count()))
    for _ in range(3):
        start(serve, Worker(), itertools.count())
    work()
    time.sleep(0.02)


globals()[sys.argv[1]]()
