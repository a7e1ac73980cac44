"""Real llama-mtmd-cli in each kind of trouble, and again with the report's first fix."""

from tests.engines import faults, harness
from tests.engines.faults import Fault
from tests.engines.llama_cpp import case, qwen2_vl

NARROWER = ("--cache-type-k", "--cache-type-v")

# The words start with the image's size.
FAULTS = [
    # Qwen2-VL-7B, whole, on an A100 of 40 GB: eight are present, and one is visible. The tower
    # is a tenth wider, since this version uses flash attention wherever it has a kernel for it.
    Fault(
        "attention-matrix",
        ",".join(["40339MiB"] * 8),
        "3840x2160 --model ../whole.gguf --ctx-size 16384"
        " --mmproj ../odd-heads.gguf --image-max-tokens 16384",
        ("vision-spike", "quadratic-attention"),
        "--image-max-tokens",
        env={"CUDA_VISIBLE_DEVICES": 0},
    ),
    Fault("camera-image", "3750MiB", "3840x2160", ("vision-spike",), "--image-max-tokens"),
    Fault("long-context", "6GiB", "640x480 --ctx-size 400000", ("context-too-long",), "--ctx-size"),
    Fault(
        "late-projector", "6GiB", "640x480 --ctx-size 200000", ("vision-unbudgeted",), "--ctx-size"
    ),
    Fault(
        "large-batch",
        "8GiB",
        "640x480 --ctx-size 16384 --batch-size 16384 --ubatch-size 16384",
        ("prefill-spike",),
        "--ubatch-size",
    ),
    Fault(
        "large-model",
        "4GiB",
        "56x56 --model ../whole.gguf",
        ("weights-too-large",),
        "--n-gpu-layers",
    ),
    Fault("neighbour", "8GiB", "640x480", ("other-process",), "End pid", False, neighbour_mib=5500),
    Fault(
        "lopsided",
        "3GiB,3GiB",
        "640x480 --tensor-split 8,1",
        ("uneven-split", "vision-unbudgeted"),
        "--tensor-split",
    ),
    # It refuses a quantised V cache without flash attention, and its buffer grows with the context.
    Fault(
        "no-flash-attention",
        "6GiB",
        "640x480 --ctx-size 400000 -fa off",
        ("context-too-long",),
        "--ctx-size",
        never=NARROWER,
    ),
    Fault(
        "narrow-by-variables",
        "6GiB",
        "640x480 --ctx-size 1400000",
        ("context-too-long",),
        "--ctx-size",
        env={"LLAMA_ARG_CACHE_TYPE_K": "q4_0", "LLAMA_ARG_CACHE_TYPE_V": "q4_0"},
        never=NARROWER,
    ),
    Fault(
        "training-length",
        "7GiB",
        "640x480 --model ../long.gguf --ctx-size 0",
        ("context-too-long",),
        "--ctx-size",
    ),
    # The second fix is a narrower cache, which is enough here.
    Fault(
        "narrower-cache",
        "14GiB",
        "640x480 --model ../whole.gguf --ctx-size 196608",
        ("context-too-long",),
        "--ctx-size",
        tried=2,
    ),
    # ggml-org/llama.cpp issue 15061. The layers are dealt out evenly, and then the projector comes.
    Fault(
        "three-gpus",
        "3GiB,3GiB,3GiB",
        "640x480 --model ../whole.gguf",
        ("vision-unbudgeted",),
        "--tensor-split",
    ),
]


class Faults(faults.FaultTestCase):
    ENGINE = case.ENGINE

    @classmethod
    def command(cls, fault):
        programs, options, env = case.prepare()
        folder, (size, *flags) = harness.folder_of(cls.ENGINE), fault.words.split()
        (folder / f"{size}.ppm").write_bytes(case.black_image(*map(int, size.split("x"))))
        qwen2_vl.write_llm(folder / "whole.gguf", layers=28)
        qwen2_vl.WHOLE._replace(layers=qwen2_vl.LAYERS, context=393216).write(folder / "long.gguf")
        qwen2_vl.write_projector(folder / "odd-heads.gguf", width=1408)
        question = ["--image", f"../{size}.ppm", "--prompt", "Describe it.", "--predict", 4]
        return [programs / "llama-mtmd-cli", *options, *question, *flags], env


harness.add_tests(Faults, FAULTS, Faults.check_run)
