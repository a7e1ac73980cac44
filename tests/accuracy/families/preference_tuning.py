"""Tunes a chat model on pairs of chosen and rejected answers, by direct preference optimisation."""

import collections
import contextlib

import job
import loading
import torch
import torch.nn.functional as F
import training
from job import cfg
from torch import nn
from torch.utils.checkpoint import checkpoint

BETA = 0.1
Output = collections.namedtuple("Output", "hidden past_key_values")


class ChatLayer(nn.Module):
    def __init__(self, size):
        super().__init__()
        self.input_layernorm, self.post_layernorm = nn.LayerNorm(size), nn.LayerNorm(size)
        for name in ("q_proj", "k_proj", "v_proj", "o_proj"):
            self.add_module(name, nn.Linear(size, size, bias=False))
        self.gate_up_proj = nn.Linear(size, 6 * size, bias=False)
        self.down_proj = nn.Linear(3 * size, size, bias=False)

    def forward(self, hidden_states):
        x = self.input_layernorm(hidden_states)
        q, k, v = (
            proj(x).unflatten(-1, (-1, 128)).transpose(1, 2)
            for proj in (self.q_proj, self.k_proj, self.v_proj)
        )
        x = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        hidden_states = hidden_states + self.o_proj(x.transpose(1, 2).flatten(2))
        gate, up = self.gate_up_proj(self.post_layernorm(hidden_states)).chunk(2, -1)
        return hidden_states + self.down_proj(up * F.silu(gate)), (k, v)


class Policy(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed_tokens = nn.Embedding(cfg.vocabulary, cfg.width)
        self.layers = nn.ModuleList(ChatLayer(cfg.width) for _ in range(cfg.depth))
        self.lm_head = nn.Linear(cfg.width, cfg.vocabulary, bias=False)

    def forward(self, input_ids):
        x, past = self.embed_tokens(input_ids), []
        if torch.is_grad_enabled():  # so that checkpointing works under frozen embeddings
            x.requires_grad_()
        for layer in self.layers:
            if cfg.checkpointing and self.training and torch.is_grad_enabled():
                x = checkpoint(layer, x, use_reentrant=False)[0]
            else:
                x, present = layer(x)
                past += [present] if cfg.use_cache else []
        return Output(x, past)


@contextlib.contextmanager
def adapters_disabled(model):
    wrapped = [(layer, layer.q_proj, layer.v_proj) for layer in model.layers]
    for layer, q, v in wrapped:
        layer.q_proj, layer.v_proj = getattr(q, "base", q), getattr(v, "base", v)
    try:
        yield
    finally:
        for layer, q, v in wrapped:
            layer.q_proj, layer.v_proj = q, v


def token_logps(model, hidden, labels):
    logits = model.lm_head(hidden).float()
    return logits.log_softmax(-1).gather(2, labels.unsqueeze(2)).sum((1, 2))


def sequence_logps(model, hidden, labels):
    if cfg.pieces == 1:
        return token_logps(model, hidden, labels)
    spans = zip(hidden.chunk(cfg.pieces, 1), labels.chunk(cfg.pieces, 1))
    return sum(checkpoint(token_logps, model, *span, use_reentrant=False) for span in spans)


def run_pairs(policy, reference, batch, metrics):
    input_ids = torch.ones(2 * batch.items, batch.tokens, dtype=torch.long).cuda()
    if cfg.adapters:
        with torch.set_grad_enabled(batch.grad), adapters_disabled(reference):
            ref_out = reference(input_ids)
            ref_logps = sequence_logps(reference, ref_out.hidden, input_ids).detach()
    else:  # a column of the data set, worked out beforehand
        ref_logps = torch.zeros(len(input_ids)).cuda()
    out = policy(input_ids)
    chosen, rejected = (sequence_logps(policy, out.hidden, input_ids) - ref_logps).chunk(2)
    metrics["margin"].append((chosen - rejected).mean().item())
    if cfg.leak and len(metrics["margin"]) > cfg.leak_from:
        states = out.hidden.detach()
        if cfg.leak == "copies":
            states = states[:, : int(batch.tokens * cfg.leak_share)].float()
        metrics["states"].append(states[:, -1] if cfg.leak == "views" else states)
    if cfg.recent_results:
        metrics["samples"].append(out.hidden[0].detach().clone())
    loss = -F.logsigmoid(BETA * (chosen - rejected)).mean()
    if policy.training:
        loss.backward()
    return loss.item()


def fit():
    policy = loading.restore(Policy, "sft")
    reference = loading.restore(Policy, "sft").requires_grad_(False) if cfg.own_ref else policy
    optimizer = training.make_optimizer(policy)
    metrics = {"margin": [], "states": [], "samples": collections.deque(maxlen=cfg.recent_results)}
    for batch in job.requests():
        with job.Attempt(batch):
            policy.train(not batch.is_eval)
            if batch.is_eval:
                with torch.set_grad_enabled(batch.grad):
                    run_pairs(policy, reference, batch, metrics)
                continue
            run_pairs(policy, reference, batch, metrics)
            if batch.is_last:
                optimizer.step()
                optimizer.zero_grad()


with job.Session():
    fit()

# The judge's part. The program ends here.

BESIDE = ("leak", "other-process")
KINDS = (
    *BESIDE,
    *("training-state", "activation-spike", "logits-spike", "autograd-enabled"),
    *("unused-kv-cache", "duplicate-model", "memory-limit", "healthy"),
)


def plan(case, habits):
    case.rename(
        Policy="PolicyModel MistralForCausalLM Phi3ForCausalLM ChatLM",
        ChatLayer="DecoderLayer Phi3DecoderLayer TransformerBlock",
        token_logps="token_logps selective_log_softmax gather_logprobs",
        run_pairs="dpo_step process_batch preference_step",
        fit="fit train_dpo run_epoch",
        restore="restore load_policy from_pretrained",
    )
    case.set(
        width=case.pick(2048, 2560, 3072),
        depth=case.count(3, 5),
        vocabulary=case.pick(16000, 32064),
        load_style=case.pick("on-gpu", "empty", "moved"),
        use_cache=False,
        own_ref=False,
    )
    items = case.pick(1, 2, 4)
    tokens = case.count(200, 600) if case.kind == "training-state" else case.count(1000, 3000)
    habits.requests(case, items=items, most=(4, 18), tokens=tokens // items)
    habits.keeping(case, shapes=("results", "views", "copies"))
    habits.harmless_lines(case, 'metrics["samples"].append')
    habits.training(case)
    batches, period = case.settings["requests"], case.pick(4, 6, 100)
    for step, batch in enumerate(batches, 1):
        batch.update(is_eval=step % period == 0 and not case.has("activation-spike"), grad=False)

    if case.has("autograd-enabled") and case.chance(0.5):  # around the reference
        case.set(checkpointing=False)
        case.fault("autograd-enabled", requests={s: {"grad": True} for s in range(len(batches))})
    elif case.has("autograd-enabled"):
        step = case.random.randrange(len(batches))
        batches[step].update(is_eval=True, items=items * case.pick(1, 2))
        case.fault("autograd-enabled", requests={step: {"grad": True}}, begins=step)
    if case.has("duplicate-model"):  # the frozen base is there already, under the adapters
        case.fault("duplicate-model", own_ref=True, begins=-1)
    if case.has("unused-kv-cache"):
        case.set(depth=case.count(10, 14), width=2048, checkpointing=True, pieces=4)
        case.fault("unused-kv-cache", use_cache=True)
    if case.has("logits-spike"):
        case.set(vocabulary=case.pick(128256, 151936, 200064), pieces=8)
        case.fault("logits-spike", pieces=1, ids=("logits-spike", "activation-spike"))
    if case.has("activation-spike"):
        ids = ("activation-spike", "prefill-spike")
        where = {"token_logps|backward": (*ids, "logits-spike")}
        field = case.pick("tokens", "items")
        habits.spike(case, "activation-spike", field, 2.5, 8, ids=ids, where=where)

    habits.in_pieces(case, "token_logps|backward")
    case.edits["inference-mode"] = habits.stop_recording
    case.edits["no-kv-cache"] = habits.switch("use_cache", False)
    case.edits["release-model"] = habits.switch("own_ref", False)
