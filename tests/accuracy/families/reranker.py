"""Ranks passages by a decoder's odds of "yes" against "no", behind a thread pool."""

import collections
import gc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import hollow
import job
import loading
import placing
import torch
import torch.nn.functional as F
from job import cfg
from safetensors.torch import load_file
from torch import nn

NO, YES = 2152, 9693
WEIGHTS = Path("models", "reranker", "model.safetensors")
loaded, score_cache, turn = {}, {}, collections.Counter()
debug_samples = collections.deque(maxlen=cfg.recent_results)


class RMSNorm(nn.Module):
    def __init__(self, dim):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(dim))

    def forward(self, x):
        scale = torch.rsqrt(x.float().pow(2).mean(-1, keepdim=True) + 1e-6)
        return x * scale.type_as(x) * self.weight


class DecoderLayer(nn.Module):
    def __init__(self, dim):
        super().__init__()
        self.attention_norm, self.ffn_norm = RMSNorm(dim), RMSNorm(dim)
        self.wq, self.wk, self.wv, self.wo = (nn.Linear(dim, dim, bias=False) for _ in range(4))
        self.w1, self.w3 = (nn.Linear(dim, 3 * dim, bias=False) for _ in range(2))
        self.w2 = nn.Linear(3 * dim, dim, bias=False)

    def attend(self, x, use_cache):
        q, k, v = (
            w(x).view(*x.shape[:2], -1, 128).transpose(1, 2) for w in (self.wq, self.wk, self.wv)
        )
        if cfg.eager_attention:
            weights = torch.einsum("bhid,bhjd->bhij", q, k)
            weights += x.new_full(weights.shape[-2:], float("-inf")).triu_(1)
            out = weights.float().softmax(-1).type_as(v) @ v
        else:
            out = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        return self.wo(out.transpose(1, 2).flatten(2)), (k, v) if use_cache else None

    def forward(self, x, use_cache):
        h, present = self.attend(self.attention_norm(x), use_cache)
        x = x + h
        h = self.ffn_norm(x)
        return x + self.w2(F.silu(self.w1(h)) * self.w3(h)), present


class Ranker(nn.Module):
    def __init__(self):
        super().__init__()
        self.tok_embeddings = nn.Embedding(cfg.vocabulary, cfg.width)
        self.layers = nn.ModuleList(DecoderLayer(cfg.width) for _ in range(cfg.depth))
        self.norm = RMSNorm(cfg.width)
        self.output = nn.Linear(cfg.width, cfg.vocabulary, bias=False)

    def forward(self, input_ids):
        h, presents = self.tok_embeddings(input_ids), ()
        for layer in self.layers:
            h, present = layer(h, cfg.use_cache)
            presents += (present,)
        h = self.norm(h)
        logits = self.output(h if cfg.all_logits else h[:, -1:])
        return {"logits": logits, "last_hidden_state": h, "past_key_values": presents}


def open_model():
    model = loading.construct(Ranker, "meta", loading.DTYPE)
    if not WEIGHTS.exists():
        hollow.write_checkpoint(WEIGHTS, model.state_dict())
    model.eval().requires_grad_(cfg.guard != "frozen")
    if not placing.is_plain():
        return placing.distribute(model.to_empty(device="cpu"))
    if cfg.load_peak == "narrowed-late":
        model.float()
    model.to_empty(device="cuda")
    state = load_file(WEIGHTS)
    if cfg.load_peak == "read-onto-gpu":
        state = {name: value.cuda() for name, value in state.items()}
    loading.copy_weights(model, state)
    return model.to(loading.DTYPE)


def refresh(revision):
    if cfg.old_copy == "released":
        loaded.clear()
        gc.collect()
        torch.cuda.empty_cache()
    if cfg.old_copy == "kept":
        loaded[revision] = loaded["current"]
    loaded["current"] = open_model()


def rank_pairs(request):
    pairs = torch.ones(request.items, request.tokens, dtype=torch.long).to("cuda")
    with job.grad_mode(request):
        outputs = loaded["current"](pairs)
        last = outputs["logits"][:, -1]
        scores = torch.sigmoid(last[:, YES] - last[:, NO])
    hidden = outputs["last_hidden_state"]
    turn["served"] += 1
    if cfg.leak and turn["served"] > cfg.leak_from:
        if cfg.leak == "copies":
            kept = hidden[:, : int(request.tokens * cfg.leak_share)].detach().float()
        else:
            kept = hidden[:, -1] if cfg.leak == "views" else hidden
        score_cache[turn["served"]] = kept
    if cfg.recent_results:
        debug_samples.append(hidden[0].detach().clone())
    return scores.tolist()


with job.Session():
    loaded["current"] = open_model()
    pool = ThreadPoolExecutor(max_workers=1)
    for request in job.requests():
        if job.is_time_for("reload", cfg.reload_at):
            refresh("previous")
        with job.Attempt(request):
            pool.submit(rank_pairs, request).result()

# The judge's part. The program ends here.

BESIDE = ("leak", "other-process", "autograd-enabled", "duplicate-model")
KINDS = (
    *BESIDE,
    *("prefill-spike", "logits-spike", "quadratic-attention", "unused-kv-cache"),
    *("weights-too-large", "wide-weights", "load-peak", "memory-limit", "healthy"),
)


def plan(case, habits):
    case.names_tell = case.chance(0.8)
    case.rename(
        Ranker="RerankerForCausalLM QwenReranker LlamaJudge" if case.names_tell else "Scorer Model",
        DecoderLayer="DecoderLayer TransformerBlock Block",
        rank_pairs="rank_pairs compute_score rerank predict",
        open_model="load_reranker init_model setup",
        refresh="refresh hot_swap update_weights",
    )
    case.set(
        width=case.pick(2048, 2560, 4096),
        depth=case.count(3, 6),
        vocabulary=case.pick(32000, 128256, 151669),
        use_cache=False,
        all_logits=False,
    )
    habits.requests(case, items=case.pick(4, 8, 16), most=(5, 16), tokens=case.count(300, 1000))
    habits.autograd(case)
    habits.keeping(case, shapes=("results", "views", "copies"))
    habits.harmless_lines(case, "debug_samples.append")
    habits.loading(case)
    if case.has("weights-too-large"):
        habits.larger_model(case)

    prefill, logits = (habits.spike_ids(case, f"{name}-spike") for name in ("prefill", "logits"))
    if case.has("prefill-spike"):
        habits.spike(case, "prefill-spike", case.pick("tokens", "items"), 4, 16, ids=prefill)
    if case.has("logits-spike"):
        case.fault("logits-spike", all_logits=True, ids=logits)
    if case.has("quadratic-attention"):
        case.fault("quadratic-attention", eager_attention=True)
        habits.spike(case, "quadratic-attention", "tokens", 3, 6, ids=prefill)
    if case.has("unused-kv-cache"):
        case.set(depth=case.count(8, 14), width=2048)
        case.fault("unused-kv-cache", use_cache=True)
        if case.chance(0.5):
            habits.spike(case, "unused-kv-cache", "tokens", 2, 6, ids=prefill)

    habits.inputs(case, lambda _: "tokens")
    case.edits["efficient-attention"] = habits.switch("eager_attention", False)
    case.edits["last-logits"] = habits.switch("all_logits", False)
    case.edits["no-kv-cache"] = habits.switch("use_cache", False)
