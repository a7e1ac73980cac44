"""A small text server that sets its KV cache aside at start-up, and may capture CUDA graphs."""

import history
import job
import loading
import nets
import placing
import recent
import torch
from job import cfg


class PagePool:
    def __init__(self, model):
        self.pages = {}
        self.allocate_pages(model)

    def allocate_pages(self, model):
        layers = [block.attn for block in model.layers]
        shape = (2, cfg.cache_tokens, layers[0].kv_heads, 128)
        if cfg.one_buffer:
            pages = torch.zeros(len(layers), *shape, dtype=loading.DTYPE, device="cuda")
        else:
            pages = [torch.zeros(shape, dtype=loading.DTYPE, device="cuda") for _ in layers]
        self.pages = dict(zip(layers, pages))

    def update(self, layer, k, v):
        for pages, new in zip(self.pages[layer], (k, v)):
            rows = new.detach().transpose(1, 2).flatten(0, 1)[: len(pages)]
            pages[: len(rows)] = rows
        return k, v


class Engine:
    def __init__(self):
        self.model = loading.restore(nets.LanguageModel, "llm")
        self.pool, self.graphs = None, []
        if cfg.profiles:
            self.dry_run(1, cfg.profile_tokens)
            torch.cuda.empty_cache()
            torch.cuda.mem_get_info()
        self.pool = PagePool(self.model)
        for size in cfg.graph_sizes if placing.is_plain() else ():
            self.record_graph(size)

    @torch.no_grad()
    def dry_run(self, sequences, tokens):
        self.model(nets.read_prompts(sequences, tokens), positions=slice(-1, None))

    @torch.no_grad()
    def record_graph(self, size):
        graph, inputs = torch.cuda.CUDAGraph(), nets.read_prompts(size, 1)
        with torch.cuda.graph(graph):
            outputs = self.model(inputs, cache=self.pool, positions=slice(None))
        self.graphs.append((graph, inputs, outputs))

    def run_batch(self, request):
        prompts = nets.read_prompts(request.items, request.tokens)
        positions = slice(None) if cfg.prompt_logprobs else slice(-1, None)
        for piece in prompts.chunk(cfg.pieces, dim=1):
            hidden, logits = self.model(piece, cache=self.pool, positions=positions)
            chosen = logits.log_softmax(dim=-1).amax(dim=-1).cpu()
            del logits
        return hidden.float(), chosen


def main():
    engine = Engine()
    journal = history.Journal(engine.model)
    for request in job.requests():
        with job.Attempt(request), job.grad_mode(request):
            hidden, _ = engine.run_batch(request)
            journal.note_result(hidden)
            recent.keep_recent(hidden)
            del hidden


with job.Session():
    main()

# The judge's part. The program ends here.

BESIDE = ("leak", "other-process", "no-headroom", "prefill-spike")
KINDS = (*BESIDE, "context-too-long", "graph-capture", "logits-spike", "memory-limit", "healthy")


def plan(case, habits):
    habits.models(case)
    case.rename(
        Engine="Engine ModelRunner Worker InferenceServer Executor",
        PagePool="PagePool KVCacheManager BlockPool PagedKVCache StaticCache",
        allocate_pages="allocate_pages init_kv_cache alloc_kv_cache make_kv_buffers reserve_cache",
        dry_run="dry_run profile_run warm_up measure_peak",
        record_graph="record_graph capture_graph build_graph",
        run_batch="run_batch step execute prefill",
    )
    items, tokens = case.pick(1, 2, 4, 8), case.count(500, 3000)
    habits.requests(case, items=items, tokens=tokens)
    habits.keeping(case, shapes=("results", "some", "views", "copies", "pieces", "cat"))
    habits.weights(case)
    case.set(
        load_style=case.pick("on-gpu", "empty", "each-tensor", "moved"),
        guard=case.pick("no_grad", "inference_mode"),
        one_buffer=case.chance(0.3),
        profiles=case.chance(0.6),
        profile_tokens=case.pick(256, tokens),
        graph_sizes=case.pick([], [], [], [1, 8]),
        prompt_logprobs=False,
    )

    prefill, logits = (
        habits.spike_ids(case, "prefill-spike"),
        habits.spike_ids(case, "logits-spike"),
    )
    if case.has("prefill-spike"):
        habits.spike(case, "prefill-spike", case.pick("tokens", "items"), 5, 20, ids=prefill)
    if case.has("logits-spike"):
        case.fault("logits-spike", prompt_logprobs=True, ids=logits)
    every = case.settings_with(case.faults)["requests"]
    longest = max(request["tokens"] for request in every)
    case.set(cache_tokens=int(max(longest, items * tokens) * case.between(1, 1.5)))
    bytes_a_token = 4 * case.settings["depth"] * case.settings["width"] // case.settings["groups"]
    ample = case.settings["cache_tokens"] + int(case.between(4e9, 40e9) / bytes_a_token)
    if case.has("no-headroom") and case.kind != "context-too-long":
        at_start = {"allocate_pages": ("no-headroom", "context-too-long")}
        case.fault("no-headroom", cache_tokens=ample, where=at_start, begins=-1)
        if case.kind == "no-headroom":
            case.set(pause_at=0)
    elif case.kind == "context-too-long":
        later = {r"^(?!.*allocate_pages)": ("context-too-long", "no-headroom")}
        case.fault("context-too-long", cache_tokens=ample, where=later, begins=-1)
    elif case.kind == "healthy":
        case.set(cache_tokens=ample)
    if case.kind == "graph-capture":
        step = case.pick(128, 256, 512)
        sizes = [step * times for times in range(1, case.count(5, 10))]
        case.fault("graph-capture", graph_sizes=sizes, begins=-1)
        case.ceiling = "peak_mib"

    def scale_cache(settings, factor, _):
        kept = int(settings["cache_tokens"] * factor) if habits.is_share(factor) else 0
        return {"cache_tokens": kept} if kept >= longest else None

    habits.inputs(case, lambda _: "tokens")
    habits.in_pieces(case, "run_batch")
    case.edits["scale-kv-cache"] = scale_cache
    case.edits["no-graphs"] = habits.switch("graph_sizes", [])
