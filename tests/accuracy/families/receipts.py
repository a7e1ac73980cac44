"""Extracts the fields of photographed receipts in a batch job, with a confidence for each."""

import dataclasses

import job
import loading
import nets
import torch
import torch.nn.functional as F
from job import cfg
from torch import nn

TILE, FIELD_TOKENS, ANGLES = 448, 2, 12


class TileEncoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.patchify = nn.Conv2d(3, cfg.tower_width, 14, stride=14)
        self.layers = nn.ModuleList(nets.Block(cfg.tower_width) for _ in range(cfg.tower_depth))

    def forward(self, tiles):
        x = self.patchify(tiles).flatten(2).transpose(1, 2).contiguous()
        for layer in self.layers:
            x = layer(x)
        return x


class DocumentParser(nn.Module):
    def __init__(self):
        super().__init__()
        self.vision_model = TileEncoder()
        self.mlp1 = nn.Sequential(
            nn.Linear(4 * cfg.tower_width, cfg.width), nn.GELU(), nn.Linear(cfg.width, cfg.width)
        )
        self.language_model = nets.LanguageModel()

    def extract_feature(self, tiles):
        patches = self.vision_model(tiles.flatten(0, 1))
        grid = patches.transpose(1, 2).unflatten(2, (TILE // 14, TILE // 14))
        merged = F.pixel_unshuffle(F.avg_pool2d(grid, 4), 2).flatten(2).transpose(1, 2)
        return self.mlp1(merged).reshape(len(tiles), -1, cfg.width)

    def forward(self, input_ids, tiles=None, past=None):
        visual = None if tiles is None else self.extract_feature(tiles)
        kept = slice(-cfg.logits_to_keep, None)
        return self.language_model(input_ids, visual, past, kept)


@dataclasses.dataclass
class Extraction:
    token_ids: list
    confidence: list
    evidence: torch.Tensor | None = None


def estimate_skew(pixels):
    """The shear at which the rows of ink are sharpest."""
    side = int(pixels**0.5)
    scan = torch.empty(side, side, dtype=torch.uint8).cuda()
    columns = torch.arange(side, device="cuda")
    sharpness = []
    for slopes in torch.linspace(-0.1, 0.1, ANGLES).cuda().chunk(cfg.pieces):
        shifts = (slopes[:, None, None] * columns).long()
        rows = (columns[:, None] + shifts).clamp_(0, side - 1)
        sheared = scan.expand(len(slopes), -1, -1).gather(1, rows)
        sharpness += sheared.sum(dim=2, dtype=torch.float32).var(dim=1).tolist()
        del rows, sheared
    return sharpness.index(max(sharpness)) if sharpness else 0


def cut_tiles(batch):
    tiles = torch.empty(batch.items, batch.tiles, 3, TILE, TILE, dtype=torch.uint8).cuda()
    return tiles.to(loading.DTYPE).div_(127.5).sub_(1)


def read_fields(model, batch):
    past, ids, chances = nets.PastKeys(), [], []
    schema = nets.read_prompts(batch.items, batch.tokens)
    hidden, logits = model(schema, cut_tiles(batch), past)
    for position in range(FIELD_TOKENS):
        chance, token = logits[:, -1].softmax(dim=-1).max(dim=-1, keepdim=True)
        ids.append(token)
        chances.append(chance)
        if position + 1 < FIELD_TOKENS:
            _, logits = model(token, past=past)
    return torch.cat(ids, 1).tolist(), torch.cat(chances, 1).mean(1).tolist(), hidden


def extract_batch(model, batch, number):
    estimate_skew(batch.scan)
    with job.grad_mode(batch):
        ids, confidence, hidden = read_fields(model, batch)
    row = Extraction(ids, confidence)
    if cfg.leak and number >= cfg.leak_from:  # to look for receipts that were claimed twice
        if cfg.leak == "copies":
            row.evidence = hidden[:, : max(1, int(hidden.size(1) * cfg.leak_share))].detach() * 1
        else:
            row.evidence = hidden[:, -1] if cfg.leak == "views" else hidden.float()
    return row


def process_folder():
    models, table = [loading.restore(DocumentParser, "receipts")], []
    for number, batch in enumerate(job.requests()):
        if loading.is_reload_due(models):  # the next vendor's folder
            models = [loading.restore(DocumentParser, "receipts")]
        with job.Attempt(batch):
            table.append(extract_batch(models[0], batch, number))
    return len(table)


with job.Session():
    process_folder()

# The judge's part. The program ends here.

BESIDE = ("leak", "other-process", "autograd-enabled", "duplicate-model")
KINDS = (
    *BESIDE,
    *("vision-spike", "prefill-spike", "logits-spike", "quadratic-attention", "large-request"),
    *("weights-too-large", "wide-weights", "load-peak", "memory-limit", "healthy"),
)


def plan(case, habits):
    habits.models(case)
    case.rename(
        DocumentParser="DocumentParser InvoiceChatModel ReceiptVLM KIEModel",
        TileEncoder="TileEncoder InternVisionModel PageViT ImageBackbone",
        estimate_skew="estimate_skew find_rotation deskew",
        read_fields="read_fields generate_json greedy_decode",
        extract_batch="extract_batch parse_receipts run_batch",
        process_folder="process_folder main run_job",
    )
    case.set(logits_to_keep=1, depth=case.count(3, 5), tower_depth=case.count(2, 4))
    sizes = {"tiles": case.pick(2, 3, 4), "tokens": case.count(500, 1800)}
    sizes["scan"] = case.count(500_000, 1_200_000)
    habits.requests(case, items=case.pick(2, 4), most=(5, 16), **sizes)
    habits.autograd(case)
    habits.keeping(case, shapes=("results", "views", "copies"))
    habits.loading(case)
    if case.has("weights-too-large"):
        habits.larger_model(case)

    prefill, logits = (habits.spike_ids(case, f"{name}-spike") for name in ("prefill", "logits"))
    if case.has("vision-spike"):  # a till roll, cut into many tiles
        where = {"LanguageModel": ("vision-spike", *prefill)}
        habits.spike(case, "vision-spike", "tiles", 5, 16, where=where)
    if case.has("prefill-spike"):  # a schema with the whole catalogue in it
        habits.spike(case, "prefill-spike", "tokens", 6, 20, ids=prefill)
    if case.has("logits-spike"):
        case.fault("logits-spike", logits_to_keep=0, ids=logits)
    if case.has("quadratic-attention"):
        case.fault("quadratic-attention", eager_attention=True)
        habits.spike(case, "quadratic-attention", "tokens", 2.5, 6, ids=prefill)
    if case.has("large-request"):
        habits.spike(case, "large-request", "scan", 25, 70)

    field_of = habits.by_place(
        {"estimate_skew": "scan", "extract_feature|cut_tiles": "tiles", "": "tokens"}
    )

    habits.inputs(case, field_of)
    habits.in_pieces(case, "estimate_skew")
    case.edits["last-logits"] = habits.switch("logits_to_keep", 1)
