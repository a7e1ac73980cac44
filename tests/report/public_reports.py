"""Public out-of-memory reports, rebuilt from their figures as scripts for toy.py.

These are replays through the real tracer, not runs of the engines. Where a thread gives no figure,
a plausible one stands in. The expected causes are model-labelled from what each thread concluded.
"""

from typing import NamedTuple


class Report(NamedTuple):
    source: str  # on GitHub
    cause: str  # the findings that must lead, in order
    gpus: str
    script: str
    command: str | None = None
    status: int = 1
    model_mib: int | None = None
    neighbour_mib: int | None = None
    group_mib: tuple | None = None
    is_missed: bool = False


REPORTS = [
    Report(
        "vllm-project/vllm/issues/17891",
        "kv-preallocation",
        "80GiB",
        """
        take(1300, "vision_weights"); take(14600, "llm_weights")
        profile(6000, "vision_activations"); free_mib(); take(51000, "kv_cache")
        give_back(serve(900, "vision_activations"))""",
        "vllm serve m",
        0,
    ),
    Report(
        "InternLM/lmdeploy/issues/1728",
        "kv-preallocation",
        ",".join(["23000MiB"] * 4),
        """
        for gpu in range(4):
            use(gpu); take(2800, "vision_weights"); take(3200, "llm_weights")
            take(free_mib() * 0.8, "kv_cache")""",
        "lmdeploy serve api_server m --tp 4",
        0,
    ),
    Report(
        "QwenLM/Qwen3/issues/67",
        "weights-too-large",
        ",".join(["81234MiB"] * 8),
        """
        while True: tensor_or_die(384, "llm_weights")""",
        "vllm serve {model}",
        model_mib=137900,
    ),
    Report(
        "vllm-project/vllm/issues/15105",
        "logits-spike",
        "24136MiB",
        """
        take(9500, "llm_weights"); profile(1400, "llm_activations")
        take(10800, "kv_cache"); capture(1200)
        def _dummy_sampler_run():
            take(1200, "llm_activations"); take(1782, "llm_activations")
        warm_up(_dummy_sampler_run)""",
        "vllm serve m",
    ),
    Report(
        "ai-dynamo/aiperf/pull/1223",
        "vision-spike",
        "22559MiB",
        """
        take(1300, "vision_weights"); take(14600, "llm_weights")
        profile(900, "vision_activations"); take(3400, "kv_cache")
        while True: tensor_or_die(104, "vision_activations")""",
        "vllm serve m",
    ),
    Report(
        "ggml-org/llama.cpp/issues/19980",
        "vision-unbudgeted",
        "24GiB",
        """
        take(21000, "llm_weights"); take(1280, "kv_cache")
        take(free_mib() - 1024, "llm_activations")
        take(860, "vision_weights"); take(250, "vision_activations")""",
        "llama-server -c 65536",
    ),
    Report(
        "huggingface/transformers/pull/37363",
        "quadratic-attention",
        "80GiB",
        """
        take(1300, "vision_weights"); take(14600, "llm_weights")
        for _ in range(32):
            matrices = [attention(16 * 12960**2 * 4 / MIB, "vision_activations") for _ in range(2)]
            for matrix in matrices: give_back(matrix)""",
        status=0,
        is_missed=True,  # nothing failed, so no cause is sought
    ),
    Report(
        "ollama/ollama/issues/12865",
        "vision-spike quadratic-attention",
        "16GiB",
        """
        take(1100, "llm_weights"); take(780, "vision_weights"); take(450, "kv_cache")
        take(17715, "vision_activations")""",
        "ollama serve",
    ),
    Report(
        "vllm-project/vllm/issues/5907",
        "logits-spike",
        "80GiB",
        """
        take(14600, "llm_weights"); profile(1500, "llm_activations")
        take(free_mib() - 6000, "kv_cache"); compute_logits(8192 * 152064 * 6 / MIB)""",
        "vllm serve m",
    ),
    Report(
        "InternLM/lmdeploy/issues/730",
        "prefill-spike",
        "23000MiB",
        """
        take(9500, "llm_weights"); take(11000, "kv_cache")
        for clients in (2, 4, 6, 8): give_back(serve(clients * 290, "llm_activations"))""",
        "lmdeploy serve api_server m",
    ),
    Report(
        "vllm-project/vllm/issues/15598",
        "graph-capture",
        "45599MiB",
        """
        take(21135, "llm_weights"); take(287, "communication")
        profile(1556, "llm_activations"); take(21709, "kv_cache")
        while True: capture(2)""",
        "vllm serve m --gpu-memory-utilization 0.98",
    ),
    Report(
        "sgl-project/sglang/pull/23862",
        "no-headroom",
        "80GiB",
        """
        take(32000, "llm_weights"); take(free_mib() - 7000, "kv_cache")
        take(5500, "draft_model"); take(2000, "draft_model")""",
        "python -m sglang.launch_server",
    ),
    Report(
        "sgl-project/sglang/issues/22864",
        "kv-budget-refused",
        "141000MiB",
        """
        take(93778, "llm_weights"); take(42000, "adapters"); free_mib(); sys.exit(1)""",
        "python -m sglang.launch_server --lora-paths a",
    ),
    Report(
        "vllm-project/vllm/pull/32773",
        "load-peak",
        "80GiB",
        """
        def process_weights_after_loading():
            for _ in range(48): tensor_or_die(580, "llm_weights")
        for _ in range(48): tensor_or_die(1210, "llm_weights")
        process_weights_after_loading()""",
        "vllm serve {model} --quantization fp8",
        model_mib=58200,
    ),
    Report(
        "NVIDIA/TensorRT-LLM/issues/288",
        "wide-weights",
        ",".join(["80GiB"] * 4),
        """
        for gpu in range(4):
            use(gpu); take(131600 / 2, "llm_weights")
        serve(17000, "llm_activations")""",
        "python quantize.py --model_dir {model}",
        model_mib=131600,
    ),
    Report(
        "vllm-project/vllm/pull/39054",
        "fragmentation",
        "182630MiB",
        """
        for _ in range(60): tensor(take(1000), 717, "llm_weights")
        tensor_or_die(free_mib() - 1720, "kv_cache")
        tensor_or_die(2048, "llm_activations")""",
        "vllm serve m",
    ),
    Report(
        "sgl-project/sglang/issues/3651",
        "leak",
        "80GiB",
        """
        take(15900, "llm_weights"); take(55000, "kv_cache")
        for shape in range(10000):
            work = serve(400, "vision_activations")
            serve(20 + shape % 37, "vision_activations")
            give_back(work); give_back(serve(300, "llm_activations"))""",
        "python -m sglang.launch_server",
    ),
    Report(
        "sgl-project/sglang/issues/15871",
        "stray-context",
        "80GiB",
        """
        take(30000, "llm_weights"); take(29000, "kv_cache")
        front_end = worker("take(20000)")
        serve(2500, "llm_activations")""",
        "python -m sglang.launch_server",
    ),
    Report(
        "vllm-project/vllm/pull/37449",
        "stray-context",
        "80GiB,80GiB",
        """
        os.environ["TOY_GPU"] = "1"
        take(30000, "llm_weights")
        other = worker('take(30000, "llm_weights"); take(40000, "kv_cache"); use(0)')
        take(40000, "kv_cache")""",
        "vllm serve m",
        0,
    ),
    Report(
        "InternLM/lmdeploy/issues/1563",
        "uneven-split",
        "46000MiB,46000MiB",
        """
        take(11000, "vision_weights")
        for gpu in (1, 0):
            use(gpu); take(19000, "llm_weights"); take(12500, "kv_cache")
        for _ in range(3): serve(1200, "vision_activations")""",
        "lmdeploy serve api_server m --tp 2",
    ),
    Report(
        "vllm-project/vllm/issues/55827",
        "other-process",
        "32GiB",
        """
        import time
        free_mib(); take(1800, "llm_weights")
        other_server = stranger("take(6000)"); time.sleep(1.5)
        profile(1500, "llm_activations"); free_mib(); sys.exit(1)""",
        "vllm serve m --gpu-memory-utilization 0.2",
    ),
    Report(
        "vllm-project/vllm/issues/55510",
        "other-process",
        "16GiB",
        "free_mib(); sys.exit(1)",
        "vllm serve m --gpu-memory-utilization 0.8",
        neighbour_mib=12600,
    ),
    Report(
        "verl-project/verl/pull/575",
        "fragmentation",
        "81559MiB",
        """
        give_back(take(38883, "kv_cache"))
        for segment in [take(8101) for _ in range(6)]:
            tensor(segment, 8101); tensor(segment, -8101)
        take(38883, "kv_cache")""",
    ),
    Report(
        "NVIDIA/nccl/issues/1234",
        "communication-buffers",
        "23034MiB",
        """
        take(6500, "llm_weights"); profile(900, "llm_activations"); take(13000, "kv_cache")
        for _ in range(30): capture(20); capture(110, "communication")""",
        "vllm serve m",
    ),
    Report(
        "QwenLM/Qwen3/issues/873",
        "weights-too-large",
        "16GiB",
        """
        take(free_mib() - 6, "llm_weights"); serve(32, "workspace")""",
    ),
    Report(
        "ggml-org/llama.cpp/issues/29142",
        "memory-limit",
        "62GiB",
        """
        take(22000, "llm_weights"); take(900, "vision_weights")
        address = u64()
        arguments = ctypes.byref(address), size_t(1 << 60), size_t(), u64(), u64()
        sys.exit(cuda.cuMemAddressReserve(*arguments) and 1)""",
        "ollama serve",
    ),
    Report(
        "ggml-org/llama.cpp/issues/1230",
        "pinned-host",
        "8GiB",
        """
        take(3000, "llm_weights"); take(1 << 27, None, cuda.cuMemHostAlloc)""",
        "llama-cli -m m",
    ),
    Report(
        "rwlove/home-ops/pull/13936",
        "host-oom",
        "12GiB",
        """
        import time
        take(3200, "llm_weights"); time.sleep(1.2); os.kill(os.getpid(), 9)""",
        "ollama serve",
        -9,
        group_mib=(6144, 6100),
    ),
]
