"""Generates, scores, embeds or fine-tunes with a text model of transformers."""

import history
import job
import loading
import pretrained
import torch
import torch.nn.functional as F
import training
from job import cfg
from torch.utils.checkpoint import checkpoint
from transformers import AutoModelForCausalLM


def load():
    return pretrained.open_model(
        AutoModelForCausalLM,
        model_type=cfg.architecture,
        hidden_size=cfg.width,
        intermediate_size=3 * cfg.width,
        num_hidden_layers=cfg.depth,
        num_attention_heads=cfg.width // 128,
        num_key_value_heads=cfg.width // 128,
        head_dim=128,
        sliding_window=None,
        vocab_size=cfg.vocabulary,
        eos_token_id=2,
    )


def complete(model, ids):
    return model.generate(ids, max_new_tokens=2, pad_token_id=0)


def classify(model, ids):
    return model(ids, use_cache=False, logits_to_keep=0 if cfg.all_logits else 1).logits[:, -1]


def embed(model, ids):
    return model.model(ids, use_cache=cfg.use_cache).last_hidden_state.float()


def learn(model, ids):
    def summed_loss(hidden, labels):
        return F.cross_entropy(model.lm_head(hidden).float(), labels, reduction="sum")

    if cfg.pieces == 1:
        loss = model(ids, labels=ids, use_cache=False).loss
    else:
        hidden = model.model(ids, use_cache=False).last_hidden_state.flatten(0, 1)
        pairs = zip(hidden.chunk(cfg.pieces), ids.flatten().chunk(cfg.pieces))
        loss = sum(checkpoint(summed_loss, *pair, use_reentrant=False) for pair in pairs)
    loss.backward()


with job.Session():
    models = [load()]
    journal = history.Journal(models[0])
    optimizer = training.make_optimizer(models[0]) if cfg.task == "learn" else None
    if cfg.checkpointing:
        models[0].gradient_checkpointing_enable()
    for request in job.requests():
        if loading.is_reload_due(models):
            models = [load()]
        with job.Attempt(request):
            prompts = torch.full((request.items, request.tokens), 1000).cuda()
            if optimizer:
                learn(models[0], prompts)
                if request.is_last:
                    optimizer.step()
                    optimizer.zero_grad()
            else:
                with job.grad_mode(request):
                    journal.note_result(globals()[cfg.task](models[0], prompts))

# The judge's part. The program ends here.

BESIDE = ("other-process",)
TASKS = {
    "prefill-spike": "complete classify embed",
    "quadratic-attention": "complete classify",
    "logits-spike": "classify learn",
    "autograd-enabled": "classify embed",
    "unused-kv-cache": "embed",
    "leak": "embed",
    "training-state": "learn",
    "activation-spike": "learn",
    "duplicate-model": "complete",
    "wide-weights": "complete",
    "weights-too-large": "complete",
    "other-process": "complete classify",
    "memory-limit": "complete",
    "healthy": "complete classify embed learn",
}
KINDS = tuple(TASKS)
USES_TRANSFORMERS = True
SHARE = 0.2


def plan(case, habits):
    task = case.pick(*TASKS[case.kind].split())
    case.set(
        task=task,
        architecture=case.pick("llama", "qwen2", "mistral", "qwen3"),
        width=case.pick(2048, 3072, 4096),
        depth=case.pick(3, 4, 6),
        vocabulary=case.pick(32000, 128256),
        all_logits=False,
        use_cache=False,
    )
    tokens = case.count(100, 400) if case.has("training-state") else case.count(1100, 2500)
    habits.requests(case, items=case.pick(1, 2, 4), most=(4, 16), tokens=tokens)
    habits.inputs(case, lambda _: "tokens")
    if task == "learn":
        case.set(load_style=case.pick("on-gpu", "moved"), vocabulary=16000)
        habits.training(case)
        habits.in_pieces(case, f"{habits.IN_HEAD}|backward")
    else:
        habits.autograd(case)
        habits.keeping(case, shapes=("results", "views", "cat", "copies", "hooks"))
        habits.pretrained(case)
        case.edits["last-logits"] = habits.switch("all_logits", False)
        case.edits["no-kv-cache"] = habits.switch("use_cache", False)

    if case.has("prefill-spike"):
        habits.spike(case, "prefill-spike", case.pick("tokens", "items"), 4, 12)
    if case.has("quadratic-attention"):
        case.fault("quadratic-attention", eager_attention=True)
        habits.spike(case, "quadratic-attention", "tokens", 2, 5, ids=("prefill-spike",))
    if case.has("logits-spike"):
        case.set(vocabulary=151936, pieces=16)
        case.fault("logits-spike", all_logits=task == "classify", pieces=1)
    if case.has("activation-spike"):
        case.set(checkpointing=False)
        habits.training_spike(case)
    if case.has("unused-kv-cache"):
        case.set(depth=10, width=2048)
        case.fault("unused-kv-cache", use_cache=True)
    if case.has("wide-weights"):  # the host widens them, which takes time
        case.set(width=1536, depth=3, vocabulary=16000)
    if case.has("weights-too-large"):
        habits.larger_model(case)
