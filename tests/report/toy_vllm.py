"""As much of vLLM's frames and objects as its places.conf looks at. It proves no real engine."""

import contextlib
import dataclasses
import enum
from types import SimpleNamespace as Bag

from toy import take, tensor, torch_fails
from toy_torch import Module, shaped

FOLDER = "/venv/lib/python3.12/site-packages/vllm"
WORKER, CORE = "v1/worker/gpu_worker.py", "v1/engine/core.py"
RUNNER, MODEL = "v1/worker/gpu/mm/encoder_runner.py", "model_executor/models/toy.py"
segment = take(2000)


def at(file):
    def move(function):
        function.__code__ = function.__code__.replace(co_filename=f"{FOLDER}/{file}")
        return function

    return move


def work(mib=1):
    tensor(segment, mib)
    tensor(segment, -mib)


def fail():
    torch_fails(30000)
    raise MemoryError


class Mode(enum.Enum):
    weights, data = 1, 2


class Text(str):
    pass


@dataclasses.dataclass
class Limit:
    count: int = 999
    width: object = None


class Cache:
    """Its attributes are where each release of CPython likes best to put them."""

    DEFAULT_GPU_MEMORY_UTILIZATION = 0.92
    cache_dtype = "auto"

    def __init__(self):
        self.gpu_memory_utilization = 0.7
        self.kv_cache_memory_bytes = 5_000_000_000
        self.num_gpu_blocks_override = None
        self.block_size = 16


class Scheduler:
    __slots__ = ("enable_chunked_prefill", "max_num_batched_tokens", "max_num_seqs")

    def __init__(self):
        self.max_num_seqs, self.enable_chunked_prefill = 64, False


def configure():
    limits = {"image": Limit(3), "video": Limit(1, 640)}
    keywords = {
        "max_pixels": 3e6,
        "api_key": "hunter2",
        "size": {"longest_edge": 9, "a": "hunter2"},
    }
    media = Bag(limit_per_prompt=limits, mm_processor_kwargs=keywords, mm_encoder_tp_mode=Mode.data)
    model = Bag(max_model_len=8000, enforce_eager=True, multimodal_config=media, hf_token="hunter2")
    model.dtype, model.quantization = Text("bfloat16"), "hunter2"
    return Bag(cache_config=Cache(), scheduler_config=Scheduler(), model_config=model)


class ToyVisionTower(Module):
    spatial_merge_size = 2

    def __init__(self):
        self._modules = {"patch_embed": Bag(patch_size=16, temporal_patch_size=2)}

    @at(MODEL)
    def forward(self, pixels, grids, then):
        work()
        grid_thw_list = grids
        work(2 + sum(t * h * w for t, h, w in grid_thw_list) // 1024)
        then()


class Model:
    visual = ToyVisionTower()

    @at(MODEL)
    def embed_multimodal(self, grids, then, **kwargs):
        process = self.images if "pixel_values" in kwargs else self.videos
        process(*kwargs.values(), grids, then)
        work()

    def images(self, *arguments):
        self.visual(*arguments)

    def videos(self, *arguments):
        self.visual(*arguments)


class Worker:
    def __init__(self, config=None):
        self.vllm_config = config or configure()

    @at(WORKER)
    def load_model(self, then=work):
        with contextlib.suppress(MemoryError):
            then()

    @at(WORKER)
    def determine_available_memory(self, grids):
        self.execute_mm_encoder([("image", grids)], work)

    @at(RUNNER)
    def execute_mm_encoder(self, groups, then):
        for modality, grids in groups:
            num_items = len(grids)  # noqa: F841
            pixels = shaped(sum(t * h * w for t, h, w in grids), 1536)
            name = "pixel_values" if modality == "image" else "pixel_values_videos"
            Model().embed_multimodal(
                grids, then if grids is groups[-1][1] else work, **{name: pixels}
            )

    @at(WORKER)
    def execute_model(self, scheduler_output, groups, then):
        with contextlib.suppress(MemoryError):
            self.execute_mm_encoder(groups, then)
            work() if groups else then()

    def step(self, requests, *groups, then=work, tokens=100):
        """Each group is a modality and its grids. `then` is the last one's, or the text's, work."""
        scheduled = Bag(
            scheduled_encoder_inputs={request: [0] for request in requests if groups},
            num_scheduled_tokens=dict.fromkeys(requests, tokens),
            total_num_scheduled_tokens=tokens * len(requests),
        )
        self.execute_model(scheduled, groups, then)


class EngineCore:
    @at(CORE)
    def __init__(self, then):
        then()

    @at(CORE)
    def run_busy_loop(self, then):
        then()


@at("v1/core/kv_cache_utils.py")
def _check_enough_kv_cache_memory(available_memory, needed_memory):
    estimated_max_len = 1200
    raise ValueError(f"hunter2, {estimated_max_len}")


def refuse(available_bytes, needed_bytes):
    _check_enough_kv_cache_memory(available_bytes, needed_bytes)
