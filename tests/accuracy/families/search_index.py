"""Embeds documents with a decoder, then compares a corpus with itself to find near-duplicates."""

import history
import job
import loading
import nets
import recent
import torch
import torch.nn.functional as F
from job import cfg
from torch import nn


class Embedder(nn.Module):
    def __init__(self, **shape):
        super().__init__()
        self.model = nets.LanguageModel(has_head=False, **shape)

    def forward(self, input_ids):
        cache = nets.PastKeys() if cfg.use_cache else None
        return self.model(input_ids, cache=cache)[0].float()


def find_duplicates(count):
    corpus = F.normalize(torch.empty(count, 256, dtype=torch.float16).cuda(), dim=-1)
    best = []
    for rows in corpus.chunk(cfg.pieces):
        best.append((rows @ corpus.T).amax(dim=-1).cpu())
    return best


with job.Session():
    models = [loading.restore(Embedder, "embedder")]
    rerankers, journal = [], history.Journal(models[0])
    for request in job.requests():
        if loading.is_reload_due(models):
            models = [loading.restore(Embedder, "embedder")]
        for name, (step, shape) in cfg.rerankers.items():
            if job.is_time_for(name, step):
                rerankers.append(loading.restore(lambda shape=shape: Embedder(**shape), name))
        with job.Attempt(request), job.grad_mode(request):
            states = models[0](nets.read_prompts(request.items, request.tokens))
            F.normalize(states[:, -1], dim=-1).cpu()
            journal.note_result(states)
            recent.keep_recent(states)
            del states
            for reranker in rerankers:
                reranker(nets.read_prompts(1, 128)).cpu()
            if request.documents:
                find_duplicates(request.documents)

# The judge's part. The program ends here.

BESIDE = ("leak", "other-process", "autograd-enabled", "duplicate-model")
KINDS = (
    *BESIDE,
    *("unused-kv-cache", "large-request", "prefill-spike"),
    *("weights-too-large", "wide-weights", "load-peak", "memory-limit", "healthy"),
)


def plan(case, habits):
    habits.models(case)
    case.rename(
        Embedder="Embedder SentenceEncoder Retriever TextEmbeddingModel",
        find_duplicates="find_duplicates mine_pairs dedupe nearest_neighbours",
    )
    case.set(use_cache=False, rerankers={})
    documents = case.count(1000, 4000) if case.has("large-request") or case.chance(0.3) else 0
    items = case.pick(4, 8, 16, 32)
    habits.requests(case, items=items, tokens=case.count(2000, 16000) // items)
    for request in case.settings["requests"]:
        request["documents"] = documents
    habits.autograd(case)
    habits.keeping(case)
    habits.loading(case)

    prefill = habits.spike_ids(case, "prefill-spike")
    if case.has("unused-kv-cache"):
        case.set(groups=1, depth=case.count(10, 16), width=case.pick(2048, 2560))
        case.fault("unused-kv-cache", use_cache=True)
        if case.chance(0.5):
            habits.spike(case, "unused-kv-cache", "tokens", 2, 6, ids=prefill)
    if case.has("prefill-spike"):
        habits.spike(case, "prefill-spike", case.pick("tokens", "items"), 4, 20, ids=prefill)
    if case.has("large-request"):
        habits.spike(case, "large-request", "documents", 25, 70)
    if case.has("weights-too-large") or case.chance(0.15):
        steps = len(case.settings["requests"])
        widths = [w for w in (2048, 3072, 4096, 4608) if w != case.settings["width"]]
        others = {
            f"reranker-{width}": [case.pick(0, case.random.randrange(steps)), {"width": width}]
            for width in case.random.sample(widths, case.pick(1, 2))
        }
        if case.has("weights-too-large"):
            habits.larger_model(case, rerankers=others)
        else:
            case.set(rerankers={"reranker": [0, {"width": 1536, "depth": 1}]})
        case.edits["unload-other-model"] = habits.switch("takes_turns", True)

    habits.inputs(case, lambda failure: None if habits.is_at(failure, "find_dup") else "tokens")
    habits.in_pieces(case, "find_duplicates")
    case.edits["no-kv-cache"] = habits.switch("use_cache", False)
