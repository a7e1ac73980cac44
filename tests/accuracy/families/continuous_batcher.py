"""Serves a vision-language model by continuous batching, from a pool of KV blocks of its own."""

import types

import history
import job
import loading
import nets
import recent
import torch
from job import cfg

PAGE_SIZE, IMAGE_TOKENS, MAX_NEW_TOKENS = 256, 64, 2


class BlockPool:
    def __init__(self, model):
        self.free_blocks, self.kv_buffer, self.batch = list(range(cfg.num_blocks)), {}, None
        for layer in model.layers:
            shape = (2, cfg.num_blocks * PAGE_SIZE, layer.attn.kv_heads, 128)
            self.kv_buffer[layer.attn] = torch.empty(shape, dtype=loading.DTYPE, device="cuda")

    def slot_mapping(self, blocks, rows):
        table = torch.tensor(blocks, device="cuda").view(rows, -1, 1)
        return (table * PAGE_SIZE + torch.arange(PAGE_SIZE, device="cuda")).flatten(1)

    def update(self, attn, k, v):
        slots = self.batch.slots[:, : self.batch.computed + k.size(2)]
        for store, new in zip(self.kv_buffer[attn], (k, v)):
            store[slots[:, self.batch.computed :]] = new.transpose(1, 2).to(store.device)
        return [store[slots].transpose(1, 2).to(k.device) for store in self.kv_buffer[attn]]


class ModelRunner:
    def __init__(self):
        self.visual = loading.restore(lambda: nets.VisionEncoder(cfg.width), "visual")
        self.model = loading.restore(nets.LanguageModel, "language_model")
        self.pool = BlockPool(self.model)

    def execute(self, batch, input_ids, image_embeds=None, logprobs=False):
        self.pool.batch = batch
        positions = slice(None) if logprobs else slice(-1, None)
        hidden, logits = self.model(input_ids, image_embeds, self.pool, positions)
        batch.computed += hidden.size(1)
        if logprobs:
            batch.top_logprobs.append(logits.log_softmax(dim=-1).amax(dim=-1).cpu())
        probs = torch.softmax(logits[:, -1] / 0.7, dim=-1)
        batch.next_ids = probs.div_(torch.empty_like(probs).exponential_()).argmax(-1, keepdim=True)
        return hidden

    def run_extend(self, batch, request):
        pixel_values = nets.read_images(request.items, request.pixels).float().div_(255)
        image_embeds, outputs = self.visual(pixel_values), []
        for input_ids in nets.read_prompts(request.items, request.tokens).chunk(cfg.pieces, dim=1):
            outputs.append(self.execute(batch, input_ids, image_embeds, cfg.prompt_logprobs))
            image_embeds = None
        return pixel_values, torch.cat(outputs, dim=1)


class Scheduler:
    def __init__(self, runner):
        self.runner, self.pool, self.running, self.outputs = runner, runner.pool, [], {}
        self.served = 0

    def decode_step(self):
        for batch in list(self.running):
            self.runner.execute(batch, batch.next_ids)
            batch.generated += 1
            if batch.generated == MAX_NEW_TOKENS:
                self.running.remove(batch)
                self.pool.free_blocks += batch.blocks

    def add_request(self, request):
        needed = request.items * -(-(IMAGE_TOKENS + request.tokens + MAX_NEW_TOKENS) // PAGE_SIZE)
        while self.running and len(self.pool.free_blocks) < needed:
            self.decode_step()
        batch = types.SimpleNamespace(computed=0, generated=0, top_logprobs=[])
        batch.blocks = self.pool.free_blocks[:needed]
        batch.slots = self.pool.slot_mapping(batch.blocks, request.items)
        pixel_values, hidden_states = self.runner.run_extend(batch, request)
        del self.pool.free_blocks[:needed]
        self.running.append(batch)
        self.served += 1
        if cfg.leak == "outputs" and self.served > cfg.leak_from:
            self.outputs[f"chatcmpl-{self.served}"] = pixel_values, hidden_states
        return hidden_states


def event_loop():
    scheduler = Scheduler(ModelRunner())
    journal = history.Journal(scheduler.runner.model)
    for request in job.requests():
        with job.Attempt(request), job.grad_mode(request):
            states = scheduler.add_request(request)
            journal.note_result(states)
            recent.keep_recent(states)
            del states
            scheduler.decode_step()


with job.Session():
    event_loop()

# The judge's part. The program ends here.

BESIDE = ("leak", "other-process", "vision-spike")
KINDS = (
    *BESIDE,
    *("prefill-spike", "logits-spike", "quadratic-attention", "no-headroom"),
    *("weights-too-large", "wide-weights", "memory-limit", "healthy"),
)
SHARE = 4


def plan(case, habits):
    habits.models(case)
    case.rename(
        BlockPool="BlockPool PagedKVCache BlockManager TokenToKVPool PageAllocator",
        kv_buffer="kv_buffer kv_cache gpu_cache pages",
        ModelRunner="ModelRunner Worker Executor TpWorker",
        Scheduler="Scheduler LLMEngine Batcher InferenceLoop",
        run_extend="run_extend prefill forward_prompt context_phase",
        add_request="add_request submit admit",
        event_loop="event_loop serve_forever run_busy_loop",
    )
    items = case.pick(1, 2, 2, 4)
    case.set(width=case.pick(2048, 2560, 3072, 4096), depth=case.count(3, 5), tower_depth=3)
    case.set(load_style=case.pick("on-gpu", "empty", "each-tensor", "moved"))
    case.set(guard=case.pick("no_grad", "inference_mode"), prompt_logprobs=False)
    case.can_refuse = False  # a prompt that the pool cannot hold never reaches the GPU
    sizes = {"pixels": case.count(200_000, 1_000_000), "tokens": case.count(600, 3000)}
    habits.requests(case, items=items, most=(6, 30), **sizes)
    habits.keeping(case, shapes=("outputs", "outputs", "results", "views", "copies"))
    habits.harmless_lines(case, "[layer.attn] = torch.empty")
    habits.weights(case)

    vision, prefill, logits = (
        habits.spike_ids(case, f"{name}-spike") for name in ("vision", "prefill", "logits")
    )
    if case.has("vision-spike"):
        ratios = (2, 5) if case.has("quadratic-attention") else (8, 30)
        habits.spike(case, "vision-spike", "pixels", *ratios, ids=vision)
    if case.has("prefill-spike"):
        habits.spike(case, "prefill-spike", "tokens", 6, 20, ids=prefill)
    if case.has("logits-spike"):  # the log-softmax is a line outside the model
        where = {r"\|.*log_softmax": (*logits, "large-request")}
        case.fault("logits-spike", prompt_logprobs=True, ids=logits, where=where)
        if case.chance(0.5):
            where = where | {habits.IN_HEAD: logits}
            habits.spike(case, "logits-spike", "tokens", 2, 5, ids=prefill, where=where)
    if case.has("quadratic-attention"):
        case.fault("quadratic-attention", eager_attention=True)
        habits.spike(case, "quadratic-attention", "tokens", 3, 6, ids=prefill)
    if case.has("wide-weights"):
        case.fault("wide-weights", bits=32, begins=-1)
    if case.has("weights-too-large"):
        habits.larger_model(case)

    longest = max(one["tokens"] for one in case.settings_with(case.faults)["requests"])
    least = items * (longest // 256 + 2)
    case.set(num_blocks=round(least * case.between(1.2, 3)))
    shape = case.settings
    block_bytes = 4 * 256 * shape["depth"] * shape["width"] // shape["groups"]
    ample = shape["num_blocks"] + int(case.between(4e9, 40e9) / block_bytes)
    if case.has("no-headroom"):
        case.fault("no-headroom", num_blocks=ample, begins=-1)
        case.set(pause_at=0)
    elif case.kind == "healthy" and case.chance(0.5):
        case.set(num_blocks=ample)

    def scale_cache(settings, factor, _):
        blocks = int(settings["num_blocks"] * factor) if habits.is_share(factor) else 0
        return {"num_blocks": blocks} if blocks >= least else None

    habits.inputs(case, habits.by_place({"VisionEncoder|read_images": "pixels", "": "tokens"}))
    habits.in_pieces(case, r"run_extend ModelRunner\.execute")
    case.edits["scale-kv-cache"] = scale_cache
    case.edits["last-logits"] = habits.switch("prompt_logprobs", False)
