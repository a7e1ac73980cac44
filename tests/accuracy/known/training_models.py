"""Fixed programs that train. `cfg.program` names the one to run."""

import copy

import job
import loading
import nets
import torch
import torch.nn.functional as F
from job import cfg
from safetensors.torch import load_file
from torch import nn


def language_model(has_head=False):
    return loading.restore(lambda: nets.LanguageModel(2048, has_head=has_head), "llm").train()


def states(model, request, cache=None):
    return model(nets.read_prompts(request.items, request.tokens), cache=cache)[0]


def descend(loss, optimizer):
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()


class Contrast(nn.Module):
    def forward(self, queries, passages):
        return (queries.mean(1) @ passages.mean(1).T).logsumexp(1).mean()


def two_towers():
    queries, passages, contrast = language_model(), language_model(), Contrast()
    optimizer = torch.optim.SGD([*queries.parameters(), *passages.parameters()])
    for request in job.requests():
        asked = states(queries, request)
        descend(contrast(asked, states(passages, request)), optimizer)


def triplets():
    model = language_model()
    optimizer = torch.optim.SGD(model.norm.parameters())
    for request in job.requests():
        anchor = states(model, request).mean(1)
        near = states(model, request).mean(1)
        far = states(model, request).mean(1)
        descend(F.triplet_margin_loss(anchor, near, far), optimizer)


def two_views():
    model = language_model()
    optimizer = torch.optim.SGD(model.norm.parameters())
    for request in job.requests():
        views = nets.read_prompts(2 * request.items, 512).chunk(2)
        descend(F.mse_loss(*[model(view)[0] for view in views]), optimizer)


def keep_samples():
    model, samples = language_model(), []
    optimizer, fixed = torch.optim.SGD(model.parameters()), nets.read_prompts(1, 512)
    for request in job.requests():
        descend(states(model, request).sum(), optimizer)
        samples.append(model(fixed)[0] if cfg.leak else model(fixed)[0].detach())


def learn_from_a_teacher():
    student = language_model()
    teacher, optimizer = copy.deepcopy(student).eval(), torch.optim.SGD(student.parameters())
    for request in job.requests():
        said = states(student, request)
        with torch.set_grad_enabled(cfg.teacher_records):
            taught = states(teacher, request)
        descend(F.mse_loss(said, taught.detach()), optimizer)


def hold_a_reference_cache():
    model = language_model()
    optimizer = torch.optim.SGD(model.norm.parameters())
    for request in job.requests():
        cache = nets.PastKeys() if cfg.use_cache else None
        with torch.no_grad():
            reference = states(model, request, cache)
        descend(F.mse_loss(states(model, request), reference), optimizer)


def tune_the_last_layer():
    model = language_model().requires_grad_(not cfg.freezes_the_rest)
    optimizer = torch.optim.AdamW(model.layers[-1].requires_grad_().parameters())
    for request in job.requests():
        descend(states(model, request).sum(), optimizer)


def longer_batch():
    model = language_model(has_head=True)
    optimizer = torch.optim.SGD(model.lm_head.parameters())
    model.requires_grad_(False).lm_head.requires_grad_()
    for request in job.requests():
        ids = nets.read_prompts(1, request.tokens)
        descend(F.cross_entropy(model(ids, positions=slice(None))[1][0], ids[0]), optimizer)


def unfreeze():
    model = language_model().requires_grad_(False)
    model.norm.requires_grad_()
    optimizer = torch.optim.AdamW(model.parameters())
    for step, request in enumerate(job.requests()):
        if step == 2 and cfg.unfreezes:
            model.requires_grad_()
        descend(states(model, request).sum(), optimizer)


def resume():
    model = language_model()
    state = load_file("checkpoints/llm/model.safetensors", device=cfg.read_onto)
    model.load_state_dict(state)
    optimizer = torch.optim.SGD(model.parameters())
    for request in job.requests():
        descend(states(model, request).sum(), optimizer)


def evaluation_loop():
    model = language_model(has_head=True)
    optimizer, gathered = torch.optim.AdamW(model.parameters(), fused=True), None
    descend(model(nets.read_prompts(1, 64), positions=slice(None))[1].sum(), optimizer)
    for request in job.requests():
        with torch.no_grad():
            logits = model(nets.read_prompts(1, request.tokens), positions=slice(None))[1]
        gathered = torch.cat([gathered, logits]) if gathered is not None and cfg.leak else logits


with job.Session():
    globals()[cfg.program]()
