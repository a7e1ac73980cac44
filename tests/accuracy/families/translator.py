"""Completes translations with an encoder-decoder, whose keys and values have a fixed arena."""

import collections

import job
import loading
import torch
import torch.nn.functional as F
from job import cfg
from torch import nn

HEAD_DIM, NEW_TOKENS = 64, 2


class MultiheadAttention(nn.Module):
    def __init__(self, d_model):
        super().__init__()
        self.q, self.k, self.v, self.o = (nn.Linear(d_model, d_model) for _ in range(4))

    def forward(self, query, source, state=None):
        k, v = self.k(source), self.v(source)
        if state is not None:
            k, v = state.extend(self, k, v)
        q, k, v = (t.unflatten(2, (-1, HEAD_DIM)).transpose(1, 2) for t in (self.q(query), k, v))
        if cfg.eager_attention:
            energy = torch.matmul(q / HEAD_DIM**0.5, k.transpose(2, 3))
            context = torch.matmul(F.softmax(energy.float(), dim=-1).type_as(energy), v)
        else:
            is_causal = state is not None and q.size(2) > 1
            context = F.scaled_dot_product_attention(q, k, v, is_causal=is_causal)
        return self.o(context.transpose(1, 2).flatten(2))


class SeqLayer(nn.Module):
    def __init__(self, d_model, has_cross):
        super().__init__()
        self.ln1, self.self_attn = nn.LayerNorm(d_model), MultiheadAttention(d_model)
        if has_cross:
            self.ln2, self.encoder_attn = nn.LayerNorm(d_model), MultiheadAttention(d_model)
        self.ln3 = nn.LayerNorm(d_model)
        self.fc1, self.fc2 = nn.Linear(d_model, 4 * d_model), nn.Linear(4 * d_model, d_model)

    def forward(self, x, memory=None, state=None):
        normed = self.ln1(x)
        x = x + self.self_attn(normed, normed, state)
        if memory is not None:
            x = x + self.encoder_attn(self.ln2(x), memory)
        return x + self.fc2(F.relu(self.fc1(self.ln3(x))))


class Seq2Seq(nn.Module):
    def __init__(self):
        super().__init__()
        self.shared = nn.Embedding(cfg.vocabulary, cfg.width)
        self.encoder = nn.ModuleList(SeqLayer(cfg.width, False) for _ in range(cfg.depth))
        self.decoder = nn.ModuleList(SeqLayer(cfg.width, True) for _ in range(cfg.depth))

    def encode(self, src_tokens):
        x = self.shared(src_tokens)
        for layer in self.encoder:
            x = layer(x)
        return x

    def forward(self, prev_tokens, memory, state):
        x = self.shared(prev_tokens)
        for layer in self.decoder:
            x = layer(x, memory, state)
        state.position += prev_tokens.size(1)
        return F.linear(x if cfg.all_logits else x[:, -1:], self.shared.weight)


class DecodeState:
    def __init__(self, model, arena, length):
        self.stores = {layer.self_attn: store for layer, store in zip(model.decoder, arena)}
        self.length, self.position = length, 0

    def extend(self, owner, k, v):
        rows, end = len(k), self.position + k.size(1)
        store = self.stores[owner][:, : rows * self.length].unflatten(1, (rows, self.length))
        store[0, :, self.position : end], store[1, :, self.position : end] = k.detach(), v.detach()
        return store[:, :, :end].to(k.device).unbind()


class Service:
    def __init__(self):
        self.models = [loading.restore(Seq2Seq, "many-to-many")]
        self.arena = self.make_arena()
        self.segments, self.served = {}, 0
        self.undo = collections.deque(maxlen=cfg.recent_results)

    def make_arena(self):
        shape = (2, cfg.cache_tokens, cfg.width)
        return [torch.empty(shape, dtype=loading.DTYPE, device="cuda") for _ in range(cfg.depth)]

    def search(self, memory, typed):
        """Goes on from what the translator has typed so far."""
        state = DecodeState(self.models[0], self.arena, typed + NEW_TOKENS)
        tokens = torch.ones(len(memory), typed, dtype=torch.long, device="cuda")
        for _ in range(NEW_TOKENS):
            lprobs = self.models[0](tokens, memory, state).float().log_softmax(-1)
            tokens = lprobs[:, -1].argmax(-1, keepdim=True)
        return tokens.tolist()

    def translate(self, request):
        self.served += 1
        src_tokens = torch.ones(request.items, request.tokens, dtype=torch.long).cuda()
        with job.grad_mode(request):
            memory = self.models[0].encode(src_tokens)
            wave = cfg.cache_tokens // (request.typed + NEW_TOKENS)
            answers = [self.search(rows, request.typed) for rows in memory.split(wave)]
        if cfg.leak and self.served > cfg.leak_from:  # a translation memory, for fuzzy matches
            if cfg.leak == "copies":
                key = memory[:, : int(request.tokens * cfg.leak_share)].detach().float()
            else:
                key = memory[:, 0] if cfg.leak == "views" else memory
            self.segments[self.served] = key, answers
        if cfg.recent_results:
            self.undo.append(memory[-1].detach().clone())
        return answers


with job.Session():
    service = Service()
    for request in job.requests():
        if loading.is_reload_due(service.models):
            service.models = [loading.restore(Seq2Seq, "many-to-many")]
        with job.Attempt(request):
            service.translate(request)

# The judge's part. The program ends here.

BESIDE = ("leak", "other-process", "autograd-enabled", "duplicate-model")
KINDS = (
    *BESIDE,
    *("prefill-spike", "logits-spike", "quadratic-attention", "no-headroom"),
    *("weights-too-large", "wide-weights", "load-peak", "memory-limit", "healthy"),
)


def plan(case, habits):
    case.rename(
        Seq2Seq="Seq2Seq M2MForConditionalGeneration NllbModel TransformerModel MarianMT",
        SeqLayer="TransformerLayer T5Block EncDecLayer",
        DecodeState="DecodeState IncrementalState StaticCache",
        Service="Translator MTBackend TranslationServer",
        make_arena="make_arena allocate_kv_cache init_decoder_buffers",
        translate="translate translate_batch handle suggest",
        restore="restore load_model load_ensemble",
    )
    items, typed = case.pick(8, 16, 32), case.count(40, 120)
    needed = items * (typed + 2)
    case.set(
        width=case.pick(1536, 2048, 2560),
        depth=case.count(2, 4),
        vocabulary=case.pick(64000, 128112, 256206),
        cache_tokens=needed * case.pick(1, 2, 4),
        all_logits=False,
    )
    habits.requests(case, items=items, most=(4, 14), tokens=case.count(200, 512), typed=typed)
    habits.autograd(case)
    habits.keeping(case, shapes=("results", "views", "copies"))
    habits.harmless_lines(case, "self.undo.append")
    habits.loading(case)
    if case.has("weights-too-large"):
        habits.larger_model(case)

    text = ("prefill-spike", "activation-spike")  # a text model, though no decoder-only one
    if case.has("prefill-spike"):
        habits.spike(case, "prefill-spike", case.pick("tokens", "items"), 4, 16, ids=text)
    if case.has("logits-spike"):
        case.fault("logits-spike", all_logits=True)
    if case.has("quadratic-attention"):
        case.fault("quadratic-attention", eager_attention=True)
        habits.spike(case, "quadratic-attention", "tokens", 3, 8, ids=text)
    ample = int(case.between(4e9, 30e9) / (4 * case.settings["depth"] * case.settings["width"]))
    if case.has("no-headroom"):
        at_start = {"make_arena": ("no-headroom", "context-too-long")}
        case.fault("no-headroom", cache_tokens=ample, where=at_start, begins=-1)
        case.set(pause_at=0)
    elif case.kind == "healthy" and case.chance(0.4):
        case.set(cache_tokens=ample)

    def scale_cache(settings, factor, _):
        kept = int(settings["cache_tokens"] * factor) if habits.is_share(factor) else 0
        return {"cache_tokens": kept} if kept >= typed + 2 else None

    def field_of(failure):
        is_of_target = habits.is_at(failure, r"\|.*(lprobs|shared\.weight)")
        return "typed" if is_of_target else "tokens"

    habits.inputs(case, field_of)
    case.edits["scale-kv-cache"] = scale_cache
    case.edits["last-logits"] = habits.switch("all_logits", False)
    case.edits["efficient-attention"] = habits.switch("eager_attention", False)
