"""A notebook, exported: a vision-language model from scratch, with no module and no checkpoint."""

import job
import torch
import torch.nn.functional as F
from job import cfg

# %%
dim, vocab_size, patch = cfg.width, cfg.vocabulary, 16
dtype = torch.float32 if cfg.bits == 32 else torch.bfloat16
SHAPES = {"wqkv": (dim, 3 * dim), "wo": (dim, dim), "w1": (dim, 4 * dim), "w2": (4 * dim, dim)}


def param(*shape, device="cuda"):
    if cfg.init == "empty" or device == "cpu":
        w = torch.empty(shape, device=device, dtype=dtype)
    elif cfg.init == "scaled":
        w = torch.randn(shape, device=device, dtype=dtype) * 0.02
    else:
        w = torch.randn(shape, device=device, dtype=dtype)
    return w.requires_grad_(cfg.guard != "frozen")


def matrix(rows, columns, device):
    if cfg.bits < 16:
        return torch.empty(rows * cfg.bits // 8, columns, device=device, dtype=torch.int8)
    return param(rows, columns, device=device)


def device_of(layer):
    each, fixed = 12 * dim * cfg.bits, (2 * vocab_size + 3 * patch**2) * max(cfg.bits, 16)
    staying = (fixed + each * (cfg.vit_depth + cfg.depth)) * cfg.resident_share
    if fixed + each * (layer + 1) > staying:
        return "cpu"
    return f"cuda:{int((fixed + each * (layer + 0.5)) / staying * len(cfg.split))}"


def restore():
    p = {"patches": param(3 * patch**2, dim), "wte": param(vocab_size, dim), "layers": []}
    for i in range(cfg.vit_depth + cfg.depth):
        p["layers"].append({k: matrix(*shape, device_of(i)) for k, shape in SHAPES.items()})
    p["wout"] = param(dim, vocab_size)
    return p


# %%
def mm(x, w):
    w = w.to(x.device)
    if w.dtype == torch.int8:
        w = w.expand(8 // cfg.bits, -1, -1).to(dtype).flatten(0, 1)
    return x @ w


def rms(x):
    return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-5)


def attend(x, w, causal):
    B, T, C = x.shape
    q, k, v = mm(x, w["wqkv"]).view(B, T, 3, C // 128, 128).permute(2, 0, 3, 1, 4)
    if cfg.eager_attention:
        att = torch.einsum("bhid,bhjd->bhij", q, k) / 128**0.5
        if causal:
            att = att + torch.full((T, T), -torch.inf, device=x.device, dtype=dtype).triu(1)
        y = torch.einsum("bhij,bhjd->bhid", att.softmax(-1), v)
    else:
        y = F.scaled_dot_product_attention(q, k, v, is_causal=causal)
    return mm(y.transpose(1, 2).reshape(B, T, C), w["wo"])


def stack_of(x, layers, causal):
    for w in layers:
        x = x.to(w["wo"].device if w["wo"].is_cuda else 0)
        x = x + attend(rms(x), w, causal)
        x = x + mm(F.gelu(mm(rms(x), w["w1"])), w["w2"])
    return rms(x).to(0)


def see(p, n, pixels):
    side = max(1, int(pixels**0.5 / patch)) * patch
    img = torch.rand(n, 3, side, side, device="cuda", dtype=dtype)
    x = img.unfold(2, patch, patch).unfold(3, patch, patch).permute(0, 2, 3, 1, 4, 5)
    x = x.reshape(n, -1, 3 * patch**2) @ p["patches"]
    return stack_of(x, p["layers"][: cfg.vit_depth], False).mean(1, keepdim=True)


def talk(p, prefix, tokens):
    idx = torch.zeros(len(prefix), tokens, dtype=torch.long, device="cuda")
    return stack_of(torch.cat([prefix, p["wte"][idx]], 1), p["layers"][cfg.vit_depth :], True)


def keep_recent(window, h):
    return torch.cat([window, h.detach()[0, -500:]])[-500 * cfg.recent_results :]


# %%
with job.Session():
    params = restore()
    runs, n_done, outs = [], 0, []
    acts = window = torch.empty(0, dim, device="cuda", dtype=dtype)
    for row in job.requests():
        if job.is_time_for("reload", cfg.reload_at):  # the cell is run again
            if cfg.old_copy == "released":
                params = h = logits = None
                torch.cuda.empty_cache()
            elif cfg.old_copy == "kept":
                runs.append(params)
            params = restore()
        if cfg.clears_names:
            h = logits = None
        with job.Attempt(row), job.grad_mode(row):
            h = talk(params, see(params, row.items, row.pixels), row.tokens)
            for some in (h if cfg.all_logits else h[:, -1:]).chunk(cfg.pieces, dim=1):
                logits = some @ params["wout"]
            del some
            logits[:, -1].float().softmax(-1).topk(5).values.tolist()
            n_done += 1
            leak = cfg.leak if n_done > cfg.leak_from else None
            if leak == "results":
                outs.append(h)
            elif leak == "views":
                outs.append(h[:, -1])
            elif leak == "copies":
                outs.append(h[:, : int(h.size(1) * cfg.leak_share)].detach().clone())
            elif leak == "cat":
                acts = torch.cat([acts, h.detach().view(-1, dim)])
            if cfg.recent_results:
                window = keep_recent(window, h)

# The judge's part. The program ends here.

BESIDE = ("leak", "other-process", "vision-spike", "autograd-enabled", "duplicate-model")
KINDS = (
    *BESIDE,
    *("quadratic-attention", "prefill-spike", "logits-spike", "weights-too-large"),
    *("wide-weights", "healthy"),
)


def plan(case, habits):
    case.rename(
        restore="init_params make_weights random_init",
        see="encode_image vit embed_picture f1",
        talk="gpt decoder lm f2",
        stack_of="transformer run_blocks fwd",
        attend="attention mha sa",
    )
    case.set(
        width=case.pick(1024, 1536, 2048, 3072),
        vit_depth=case.count(2, 5),
        depth=case.count(3, 8),
        vocabulary=case.pick(8192, 32000, 50257),
        init=case.pick("empty", "randn", "scaled"),
        clears_names=case.chance(0.3),
        all_logits=False,
    )
    sizes = {"pixels": case.count(50_000, 500_000), "tokens": case.count(500, 3000)}
    habits.requests(case, items=case.pick(1, 2, 4, 8), most=(7, 20), **sizes)
    habits.autograd(case)
    if not case.has("autograd-enabled") and case.chance(0.5):
        case.set(guard="frozen")
    habits.keeping(case, shapes=("results", "views", "copies", "cat", "cat"))
    habits.harmless_lines(case, "cat([window")
    habits.reloading(case)
    if case.has("wide-weights"):  # no checkpoint shows that they were meant to be narrower
        where = {"restore": ("wide-weights", "weights-too-large")}
        case.fault("wide-weights", bits=32, where=where, begins=-1)
    if case.has("weights-too-large"):
        habits.larger_model(case)

    vision, prefill = ("vision-spike", "activation-spike"), ("prefill-spike", "activation-spike")
    logits = ("logits-spike", "large-request")  # the head is a line of the script itself
    by_place = {r"\bsee\b.*\|": vision, habits.IN_HEAD: logits}
    if case.has("vision-spike"):
        habits.spike(case, "vision-spike", "pixels", 15, 60, ids=vision)
    if case.has("prefill-spike"):
        habits.spike(case, "prefill-spike", "tokens", 5, 20, ids=prefill)
    if case.has("quadratic-attention"):
        case.fault("quadratic-attention", eager_attention=True)
        habits.spike(case, "quadratic-attention", "tokens", 2, 5, ids=prefill, where=by_place)
    if case.has("logits-spike"):
        case.set(vocabulary=case.pick(100277, 128256, 200019))
        case.fault("logits-spike", all_logits=True, ids=logits)

    habits.inputs(
        case, lambda failure: "pixels" if habits.is_at(failure, r"\bsee\b.*\|") else "tokens"
    )
    habits.in_pieces(case, habits.IN_HEAD)
    case.edits["last-logits"] = habits.switch("all_logits", False)
    case.edits["efficient-attention"] = habits.switch("eager_attention", False)
