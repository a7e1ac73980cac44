"""Completes code for an editor: a small model guesses ahead, and a large one checks the guesses."""

import history
import job
import loading
import nets
import placing
import recent
import torch
from job import cfg

LOOKAHEAD = 2
LAST, EVERY = slice(-1, None), slice(None)


class SlotCache:
    """Room for the longest file in each of the editor's slots."""

    def __init__(self, model):
        self.keys, self.values, self.cursor = {}, {}, 0
        for block in model.layers:
            self.setup_layer(block.attn, block.norm1.weight.device)

    def setup_layer(self, attn, home):
        shape = (cfg.slots, attn.kv_heads, cfg.max_seq_len, 128)
        like = {"dtype": loading.DTYPE, "device": home if home.type == "cuda" else "cuda"}
        self.keys[attn] = torch.zeros(shape, **like)
        self.values[attn] = torch.zeros(shape, **like)

    def update(self, attn, k, v):
        end = self.cursor + k.size(2)
        keys, values = (store[attn][: len(k), :, :end] for store in (self.keys, self.values))
        keys[:, :, self.cursor :], values[:, :, self.cursor :] = k, v
        return keys, values


class Decoder:
    def __init__(self, make, name):
        self.model, self.cache, self.graphs = loading.restore(make, name), None, {}

    def feed(self, ids, start, positions):
        self.cache.cursor = start
        return self.model(ids, cache=self.cache, positions=positions)

    @torch.no_grad()
    def capture_bucket(self, length):
        graph, ids = torch.cuda.CUDAGraph(), nets.read_prompts(1, length)
        with torch.cuda.graph(graph):
            outputs = self.feed(ids, 0, EVERY)
        self.graphs[length] = graph, ids, outputs

    def ingest(self, ids, positions):
        bucket = next((length for length in self.graphs if length >= ids.size(1)), None)
        if bucket and len(ids) == 1:
            graph, static_ids, (hidden, logits) = self.graphs[bucket]
            static_ids[:, : ids.size(1)] = ids
            graph.replay()
            return hidden, logits[:, ids.size(1) - 1].argmax(dim=-1, keepdim=True)
        start, states = 0, []
        for part in ids.chunk(cfg.pieces, dim=1):
            hidden, logits = self.feed(part, start, positions)
            start, token = start + part.size(1), logits[:, -1].argmax(dim=-1, keepdim=True)
            states.append(hidden)
            del logits
        return torch.cat(states, dim=1), token


class Completer:
    def __init__(self):
        self.target = Decoder(nets.LanguageModel, "coder")
        self.draft = Decoder(lambda: nets.LanguageModel(1024, 1), "coder-draft")
        for decoder in (self.target, self.draft):
            decoder.cache = SlotCache(decoder.model)
        for length in cfg.buckets if placing.is_plain() else ():
            self.target.capture_bucket(length)

    def speculate(self, token, start):
        guesses = [token]
        for ahead in range(LOOKAHEAD):
            _, logits = self.draft.feed(guesses[-1], start + ahead, LAST)
            guesses.append(logits.argmax(dim=-1))
        guesses = torch.cat(guesses, dim=1)
        _, logits = self.target.feed(guesses, start, EVERY)
        return (logits.argmax(dim=-1)[:, :-1] == guesses[:, 1:]).sum(dim=1).tolist()

    def suggest(self, buffer):
        ids = nets.read_prompts(buffer.items, buffer.tokens)
        hidden, token = self.target.ingest(ids, EVERY if cfg.all_logits else LAST)
        self.draft.ingest(ids, LAST)
        self.speculate(token, buffer.tokens)
        return hidden.float()


with job.Session():
    completer, journal = Completer(), history.Journal()
    for buffer in job.requests():
        with job.Attempt(buffer), job.grad_mode(buffer):
            context = completer.suggest(buffer)
            journal.note_result(context)
            recent.keep_recent(context)
            del context

# The judge's part. The program ends here.

BESIDE = ("leak", "other-process", "prefill-spike")
KINDS = (
    *BESIDE,
    *("no-headroom", "context-too-long", "graph-capture", "logits-spike", "uneven-split"),
    *("weights-too-large", "wide-weights", "memory-limit", "healthy"),
)


def plan(case, habits):
    habits.models(case)
    case.rename(
        SlotCache="SlotCache StaticKVCache ExLlamaCache KVStore",
        setup_layer="setup_layer setup_caches alloc_layer_kv",
        Completer="Completer SpeculativeGenerator InfillService",
        capture_bucket="capture_bucket capture_cuda_graph trace_shape",
        ingest="ingest prefill process_prompt",
        suggest="suggest complete fill_in_middle",
    )
    items = case.pick(1, 2, 4)
    case.set(width=case.pick(2048, 2560, 3072), depth=case.count(3, 4))
    case.set(slots=items, buckets=[], all_logits=False)
    case.set(load_style=case.pick("on-gpu", "empty", "each-tensor", "moved"))
    case.set(guard=case.pick("no_grad", "inference_mode"))
    case.can_refuse = False  # a request never has more files than there are slots
    habits.requests(case, items=items, most=(5, 22), tokens=case.count(1000, 4000))
    habits.keeping(case, shapes=("results", "some", "views", "copies", "cat"))
    habits.harmless_lines(case, "[attn] = torch.zeros")
    habits.weights(case)

    if case.has("prefill-spike"):
        ids = habits.spike_ids(case, "prefill-spike")
        habits.spike(case, "prefill-spike", "tokens", 5, 16, ids=ids)
    if case.has("logits-spike"):
        case.fault("logits-spike", all_logits=True, ids=habits.spike_ids(case, "logits-spike"))
    longest = 8 + max(one["tokens"] for one in case.settings_with(case.faults)["requests"])
    if case.has("graph-capture"):
        buckets = [512 * times for times in range(1, case.count(5, 8))]
        longest, case.ceiling = max(longest, *buckets), "peak_mib"
        case.fault("graph-capture", buckets=buckets, begins=-1)
    case.set(max_seq_len=1 << longest.bit_length())
    if case.has("wide-weights"):
        case.fault("wide-weights", bits=32, begins=-1)
    if case.has("weights-too-large"):
        habits.larger_model(case)
    if case.has("uneven-split"):
        case.set(gpus=2, split=[0.5, 0.5], depth=8, vocabulary=32000, pause_at=0)
        share = case.between(0.8, 0.92)
        case.fault("uneven-split", split=[share, 1 - share], begins=-1)
        case.edits["even-split"] = habits.switch("split", [0.5, 0.5])

    shape = case.settings
    slot_bytes = 4 * shape["max_seq_len"] * shape["depth"] * shape["width"] // shape["groups"]
    times = 2 + int(case.between(4e9, 30e9) / (items * slot_bytes))
    if case.has("no-headroom"):
        case.fault("no-headroom", slots=items * times, begins=-1)
        case.set(pause_at=0)
    elif case.has("context-too-long"):
        once_made = {"suggest": ("context-too-long", "no-headroom")}
        length = shape["max_seq_len"] * times
        case.fault("context-too-long", max_seq_len=length, where=once_made, begins=-1)
    elif case.kind == "healthy" and case.chance(0.4):
        case.set(slots=items * times)

    def scale_cache(settings, factor, _):
        if not habits.is_share(factor):
            return None
        slots, length = (int(settings[name] * factor) for name in ("slots", "max_seq_len"))
        if slots >= items:
            return {"slots": slots}
        return {"max_seq_len": length} if length >= longest else None

    habits.inputs(case, lambda _: "tokens")
    habits.in_pieces(case, "ingest")
    case.edits["scale-kv-cache"] = scale_cache
    case.edits["last-logits"] = habits.switch("all_logits", False)
    case.edits["no-graphs"] = habits.switch("buckets", [])
