"""Distils a frozen teacher into a student, whole or through adapters, with held-out checks."""

import collections
from pathlib import Path

import hollow
import job
import placing
import torch
import torch.nn.functional as F
import training
from job import cfg
from safetensors.torch import load_file
from torch import nn
from torch.utils.checkpoint import checkpoint


class ParallelLayer(nn.Module):
    def __init__(self, n_embd):
        super().__init__()
        self.ln = nn.LayerNorm(n_embd)
        self.q_proj, self.k_proj, self.v_proj, self.o_proj = (
            nn.Linear(n_embd, n_embd, bias=False) for _ in range(4)
        )
        self.w12, self.w3 = nn.Linear(n_embd, 6 * n_embd), nn.Linear(3 * n_embd, n_embd)

    def forward(self, x):
        h = self.ln(x)
        heads = [
            f(h).view(*h.shape[:2], -1, 128).transpose(1, 2)
            for f in (self.q_proj, self.k_proj, self.v_proj)
        ]
        y = F.scaled_dot_product_attention(*heads, is_causal=True).transpose(1, 2).flatten(2)
        gate, value = self.w12(h).chunk(2, dim=-1)
        return x + self.o_proj(y) + self.w3(F.silu(gate) * value)


class Pupil(nn.Module):
    def __init__(self, n_embd, n_layer):
        super().__init__()
        self.tok_emb = nn.Embedding(cfg.vocabulary, n_embd)
        self.trunk = nn.ModuleList(ParallelLayer(n_embd) for _ in range(n_layer))
        self.output = nn.Linear(n_embd, cfg.vocabulary, bias=False)

    def forward(self, idx):
        x = self.tok_emb(idx)
        for layer in self.trunk:
            recomputes = cfg.checkpointing and self.training
            x = checkpoint(layer, x, use_reentrant=False) if recomputes else layer(x)
        return x.flatten(0, 1)


def open_model(role, *shape):
    with torch.device("meta"):
        lm = Pupil(*shape).bfloat16()
    if role == "teacher" or cfg.adapters:
        placing.quantise(lm)
    file = Path("runs", role, "final.safetensors")
    hollow.write_checkpoint(file, lm.state_dict())
    lm.load_state_dict(load_file(file), assign=True)
    if placing.is_plain() or (role == "student" and cfg.resident_share < 1):
        return lm.cuda()
    return placing.distribute(lm)


class Distiller:
    def __init__(self):
        self.teacher = open_model("teacher", cfg.teacher_width, cfg.teacher_depth).eval()
        self.student = open_model("student", cfg.width, cfg.depth)
        self.opt = training.make_optimizer(self.student)
        self.seen, self.targets_by_batch = 0, {}
        self.hardest = collections.deque(maxlen=cfg.recent_results)

    def soft_loss(self, ours, theirs):
        with torch.no_grad():
            head = self.teacher.output.weight.to(theirs.device)
            wanted = F.softmax(F.linear(theirs, head).float() / 2, dim=-1)
        logp = F.log_softmax(self.student.output(ours).float() / 2, dim=-1)
        return -(wanted * logp).sum()

    def divergence(self, batch):
        idx = torch.ones(batch.items, batch.tokens, dtype=torch.long).to("cuda", non_blocking=True)
        with torch.set_grad_enabled(batch.grad):
            theirs = self.teacher(idx)
        self.seen += 1
        if cfg.leak and self.seen > cfg.leak_from:  # to spare the teacher in the next epoch
            rows = theirs.detach()[: int(len(theirs) * cfg.leak_share)]
            self.targets_by_batch[self.seen] = rows.float() if cfg.leak == "copies" else rows
        if cfg.recent_results:
            self.hardest.append(theirs.detach().clone())
        ours = self.student(idx)
        if cfg.pieces == 1:
            return self.soft_loss(ours, theirs.detach()) / len(ours)
        parts = zip(ours.chunk(cfg.pieces), theirs.detach().chunk(cfg.pieces))
        return sum(checkpoint(self.soft_loss, *p, use_reentrant=False) for p in parts) / len(ours)

    def learn_from(self, batch):
        self.student.train()
        self.divergence(batch).backward()
        if batch.is_last:
            nn.utils.clip_grad_norm_(self.student.parameters(), 1.0)
            self.opt.step()
            self.opt.zero_grad(set_to_none=cfg.frees_grads)

    def held_out(self, batch):
        self.student.eval()
        with torch.set_grad_enabled(batch.grad):
            return self.divergence(batch).item()


with job.Session():
    distiller = Distiller()
    for batch in job.requests():
        with job.Attempt(batch):
            if batch.is_held_out:
                distiller.held_out(batch)
            else:
                distiller.learn_from(batch)

# The judge's part. The program ends here.

BESIDE = ("other-process", "leak")
KINDS = (
    *BESIDE,
    *("training-state", "activation-spike", "logits-spike", "autograd-enabled"),
    *("memory-limit", "healthy"),
)


def plan(case, habits):
    case.rename(
        Pupil="NeoXLM DecoderOnlyLM SmallGPT CausalTransformer",
        ParallelLayer="ParallelLayer GPTJBlock DecoderLayer",
        Distiller="Distiller KDTrainer Experiment",
        soft_loss="soft_loss kd_loss match_teacher",
        learn_from="learn_from optimise train_iter",
        held_out="held_out run_dev estimate_loss",
        open_model="from_run init_from load_lm",
    )
    case.set(
        width=case.pick(1536, 2048, 2560),
        depth=case.count(3, 5),
        teacher_width=case.pick(3072, 4096),
        teacher_depth=case.count(4, 7),
        vocabulary=case.pick(8192, 16384),
        frees_grads=case.chance(0.8),
    )
    items = case.pick(1, 2, 4, 8)
    tokens = case.count(256, 1000) if case.kind == "training-state" else case.count(1500, 6000)
    habits.requests(case, items=items, most=(5, 13), tokens=tokens // items)
    habits.keeping(case, shapes=("results", "copies"))
    habits.harmless_lines(case, "self.hardest.append")
    habits.training(case)
    habits.weights(case)  # the teacher can be quantised or offloaded, whatever is trained
    batches, period = case.settings["requests"], case.pick(3, 4, 5)
    for step, batch in enumerate(batches, 1):
        batch.update(is_held_out=step % period == 0, grad=False)

    if case.has("autograd-enabled") and case.chance(0.5):  # around the teacher
        case.fault("autograd-enabled", requests={s: {"grad": True} for s in range(len(batches))})
    elif case.has("autograd-enabled"):
        step = case.random.randrange(len(batches))
        batches[step].update(is_held_out=True, items=items * case.pick(2, 4))
        case.fault("autograd-enabled", requests={step: {"grad": True}}, begins=step)
    if case.has("logits-spike"):
        case.set(vocabulary=case.pick(100352, 128256, 256000), pieces=8)
        case.fault("logits-spike", pieces=1, ids=("logits-spike", "activation-spike"))
    if case.has("activation-spike"):
        for batch in batches:
            batch["is_held_out"] = False
        ids = ("activation-spike", "prefill-spike")
        where = {"soft_loss|backward": (*ids, "logits-spike")}
        field = case.pick("tokens", "items")
        habits.spike(case, "activation-spike", field, 3, 8, ids=ids, where=where)

    habits.in_pieces(case, "soft_loss|backward")
    case.edits["inference-mode"] = habits.stop_recording
    case.edits["unload-other-model"] = habits.switch("takes_turns", True)
