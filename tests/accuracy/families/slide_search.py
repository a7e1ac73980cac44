"""Makes slide decks searchable: a vision-language model embeds each page as many short vectors."""

import job
import loading
import nets
import recent
import torch
import torch.nn.functional as F
from job import cfg
from torch import nn

DIM, VECTORS_A_PAGE, QUERY_TOKENS = 128, 64, 32


class PageEmbedder(nn.Module):
    def __init__(self):
        super().__init__()
        self.vision_tower = nets.VisionEncoder(cfg.width)
        self.language_model = nets.LanguageModel()
        self.custom_text_proj = nn.Linear(cfg.width, DIM)

    def forward(self, pixel_values, input_ids):
        cache = nets.PastKeys() if cfg.use_cache else None
        positions = slice(-cfg.logits_to_keep, None)
        patches = self.vision_tower(pixel_values)
        hidden, _ = self.language_model(input_ids, patches, cache, positions)
        return F.normalize(self.custom_text_proj(hidden), dim=-1), hidden


def find_repeats(pages):
    """Compares each page of the whole deck with the next, to skip the steps of animations."""
    at_once, samples = -(-pages // cfg.pieces), []
    for first in range(0, pages, at_once):
        shape = (min(at_once, pages - first), 3, 1080, 1920)
        rendered = torch.empty(shape, dtype=torch.uint8, device="cuda")
        samples.append(rendered[:, 0, ::120, ::120].float())
        del rendered
    samples = torch.cat(samples)
    return (samples[1:] - samples[:-1]).abs().amax(dim=(1, 2)).tolist()


class Shelf:
    """The newest pages, in a ring, against which the saved searches are run."""

    def __init__(self):
        self.vectors, self.head = None, 0

    def insert(self, embeddings):
        if self.vectors is None:
            self.vectors = embeddings.new_zeros(cfg.capacity, VECTORS_A_PAGE, DIM)
        rows = embeddings.detach()[: cfg.capacity - self.head, :VECTORS_A_PAGE]
        self.vectors[self.head : self.head + len(rows)] = rows
        self.head = (self.head + len(rows)) % cfg.capacity

    def late_interaction(self, searches):
        queries = torch.empty(searches, QUERY_TOKENS, DIM, dtype=self.vectors.dtype).cuda()
        best = []
        for some in queries.chunk(cfg.pieces):
            similarity = some @ self.vectors.flatten(0, 1).T
            best += similarity.unflatten(2, (-1, VECTORS_A_PAGE)).amax(3).sum(1).argmax(1).tolist()
            del similarity
        return best


class Librarian:
    def __init__(self):
        self.embedders = [loading.restore(PageEmbedder, "retriever")]
        self.shelf, self.heatmap_inputs, self.decks = Shelf(), {}, 0

    def follow_registry(self):
        if loading.is_reload_due(self.embedders):
            self.embedders = [loading.restore(PageEmbedder, "retriever")]

    def embed_pages(self, deck):
        pages = nets.read_images(deck.items, deck.pixels)
        embeddings, hidden = self.embedders[0](pages, nets.read_prompts(deck.items, deck.tokens))
        if cfg.leak and self.decks >= cfg.leak_from:
            hidden = hidden.float()
            if cfg.leak == "views":
                hidden = hidden[:, :VECTORS_A_PAGE]
            elif cfg.leak == "copies":
                hidden = hidden[:, : max(1, int(deck.tokens * cfg.leak_share))].detach().clone()
            self.heatmap_inputs[self.decks] = hidden
        recent.keep_recent(embeddings)
        return embeddings

    def on_upload(self, deck):
        find_repeats(deck.pages)
        with job.grad_mode(deck):
            self.shelf.insert(self.embed_pages(deck))
            self.decks += 1
            return self.shelf.late_interaction(deck.searches)


with job.Session():
    librarian = Librarian()
    for deck in job.requests():
        librarian.follow_registry()
        with job.Attempt(deck):
            librarian.on_upload(deck)

# The judge's part. The program ends here.

BESIDE = ("leak", "other-process", "duplicate-model")
KINDS = (
    *BESIDE,
    *("vision-spike", "unused-kv-cache", "logits-spike", "large-request", "fragmentation"),
    *("autograd-enabled", "wide-weights", "load-peak", "healthy"),
)


def plan(case, habits):
    habits.models(case)
    case.rename(
        PageEmbedder="PageEmbedder ColPali ColQwen2 MultiVectorRetriever",
        Shelf="Shelf HotIndex VectorRing",
        late_interaction="late_interaction max_sim score_multi_vector",
        find_repeats="find_repeats dedupe_pages diff_slides",
        Librarian="Librarian DeckIndexer IngestWorker",
        heatmap_inputs="heatmap_inputs page_states explanations",
    )
    case.set(depth=case.count(3, 5), tower_depth=case.count(2, 3), capacity=case.count(1500, 3000))
    case.set(width=case.pick(2048, 2560, 3072), use_cache=False, logits_to_keep=1)
    sizes = {"pixels": case.count(200_000, 600_000), "tokens": case.count(400, 1200)}
    sizes |= {"pages": case.count(12, 30), "searches": case.count(4, 12)}
    habits.requests(case, items=case.pick(2, 4, 8), most=(6, 30), **sizes)
    habits.autograd(case)
    habits.keeping(case, shapes=("results", "views", "copies"))
    habits.harmless_lines(case, "self.vectors = embeddings.new_zeros")
    habits.loading(case)

    if case.has("vision-spike"):
        ids = habits.spike_ids(case, "vision-spike")
        habits.spike(case, "vision-spike", "pixels", 5, 20, ids=ids)
    if case.has("unused-kv-cache"):
        case.set(depth=case.count(10, 13), width=2048, groups=1)
        case.fault("unused-kv-cache", use_cache=True)
    if case.has("logits-spike"):  # the head of the model that it was tuned from, never read
        case.fault("logits-spike", logits_to_keep=0, ids=habits.spike_ids(case, "logits-spike"))
    if case.has("large-request"):
        habits.spike(case, "large-request", case.pick("searches", "pages"), 40, 150)
    if case.has("fragmentation"):  # the ring lands where the first deck was rendered
        pages = case.count(800, 2000)
        for deck in case.settings["requests"]:
            deck["pages"] = pages - case.random.randrange(2)
        case.set(env=habits.EXPANDABLE)
        case.fault("fragmentation", env={})
        case.ordinary["pages"], case.ceiling, case.can_refuse = pages, "peak_mib", False

    field_of = habits.by_place(
        {
            "find_repeats": "pages",
            "late_interaction": "searches",
            "LanguageModel": "tokens",
            "": "pixels",
        }
    )

    habits.inputs(case, field_of)
    habits.in_pieces(case, "late_interaction|find_repeats")
    case.edits["no-kv-cache"] = habits.switch("use_cache", False)
    case.edits["last-logits"] = habits.switch("logits_to_keep", 1)
