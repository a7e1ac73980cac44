"""Fine-tunes a CLIP-like pair of towers on a shop's photographs and titles, and checks recall."""

import collections

import job
import loading
import nets
import torch
import torch.nn.functional as F
import training
from job import cfg
from torch import nn

EMBED_DIM, TITLE_TOKENS, QUERIES = 512, 77, 4096


class PhotoTower(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1 = nn.Conv2d(3, cfg.tower_width, 14, stride=14, bias=False)
        self.resblocks = nn.ModuleList(nets.Block(cfg.tower_width) for _ in range(cfg.depth))
        self.ln_post = nn.LayerNorm(cfg.tower_width)
        self.head = nn.Linear(cfg.tower_width, EMBED_DIM, bias=False)

    def forward(self, images):
        x = self.conv1(images).flatten(2).transpose(1, 2).contiguous()
        tokens = self.ln_post(nets.through(self.resblocks, x))
        return self.head(tokens.mean(dim=1)), tokens


class TitleTower(nn.Module):
    def __init__(self):
        super().__init__()
        self.token_embedding = nn.Embedding(49408, cfg.width)
        self.resblocks = nn.ModuleList(nets.Block(cfg.width, True) for _ in range(cfg.depth))
        self.text_projection = nn.Linear(cfg.width, EMBED_DIM, bias=False)

    def forward(self, text):
        x = nets.through(self.resblocks, self.token_embedding(text))
        return self.text_projection(x[:, -1])


class DualEncoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.visual, self.text = PhotoTower(), TitleTower()

    def forward(self, images, text):
        pooled, tokens = self.visual(images)
        return F.normalize(pooled, dim=-1), F.normalize(self.text(text), dim=-1), tokens


class PairLoss(nn.Module):
    def forward(self, image_features, text_features):
        similarity = (image_features @ text_features.T).float() / 0.07
        labels = torch.arange(len(similarity), device=similarity.device)
        return (F.cross_entropy(similarity, labels) + F.cross_entropy(similarity.T, labels)) / 2


def to_device(batch):
    images = nets.read_images(batch.items, batch.pixels).to(loading.DTYPE).div_(255)
    return images, nets.read_prompts(batch.items, TITLE_TOKENS)


@torch.no_grad()
def recall_at_one(catalogue):
    """Searches the embeddings that were saved for the catalogue with those of the queries."""
    gallery = torch.empty(catalogue, EMBED_DIM, dtype=torch.bfloat16).cuda()
    queries = torch.empty(QUERIES, EMBED_DIM, dtype=torch.bfloat16).cuda()
    best = torch.cat([(rows @ gallery.T).argmax(dim=1) for rows in queries.chunk(cfg.pieces)])
    return (best == torch.arange(QUERIES, device="cuda")).float().mean().item()


class Trainer:
    def __init__(self):
        self.model, self.criterion = loading.restore(DualEncoder, "clip"), PairLoss()
        self.optimizer = training.make_optimizer(self.model)
        self.logs, self.global_step = collections.defaultdict(list), 0

    def training_step(self, batch):
        image_features, text_features, tokens = self.model.train()(*to_device(batch))
        loss = self.criterion(image_features, text_features)
        loss.backward()
        if batch.is_last:
            self.optimizer.step()
            self.optimizer.zero_grad(set_to_none=True)
        self.logs["loss"].append(loss.item())
        if cfg.leak and self.global_step >= cfg.leak_from:  # for a plot at the end of the epoch
            if cfg.leak == "copies":
                tokens = tokens[:, : max(1, int(tokens.size(1) * cfg.leak_share))].detach().float()
            self.logs["features"].append(tokens.detach()[:, 0] if cfg.leak == "views" else tokens)

    def validation_step(self, batch):
        with torch.set_grad_enabled(batch.grad):
            loss = self.criterion(*self.model.eval()(*to_device(batch))[:2]).item()
        self.logs["val_loss"].append(loss)
        self.logs["recall"].append(recall_at_one(batch.catalogue))

    def fit(self):
        for batch in job.requests():
            with job.Attempt(batch):
                if batch.validates:
                    self.validation_step(batch)
                else:
                    self.training_step(batch)
            self.global_step += 1


with job.Session():
    Trainer().fit()

# The judge's part. The program ends here.

BESIDE = ("leak", "other-process")
KINDS = (
    *BESIDE,
    *("training-state", "activation-spike", "autograd-enabled", "large-request"),
    *("quadratic-attention", "memory-limit", "healthy"),
)


def plan(case, habits):
    habits.models(case)
    case.rename(
        DualEncoder="DualEncoder CLIP TwoTower FashionClip",
        PhotoTower="PhotoTower VisionTransformer ImageBranch",
        TitleTower="TitleTower TextTransformer TextBranch",
        PairLoss="PairLoss ClipLoss InfoNCE",
        recall_at_one="recall_at_one retrieval_metrics get_clip_metrics",
        Trainer="Trainer Engine Experiment",
    )
    case.set(
        load_style=case.pick("on-gpu", "empty", "each-tensor", "moved"),
        width=case.pick(1024, 1280, 1536),
        depth=case.count(3, 5),
    )
    items = case.pick(8, 16) if case.kind == "training-state" else case.pick(16, 32, 64)
    sizes = {"pixels": case.pick(224, 256, 336) ** 2, "catalogue": case.count(8000, 30_000)}
    habits.requests(case, items=items, most=(5, 15), **sizes)
    habits.keeping(case, shapes=("results", "views", "copies"))
    habits.training(case)
    batches = case.settings["requests"]
    for step, batch in enumerate(batches):
        batch.update(validates=step % 5 == 4, grad=False)

    if case.has("autograd-enabled"):  # validation takes larger batches, since it keeps nothing
        step = case.random.randrange(len(batches))
        batches[step].update(validates=True, items=items * case.pick(2, 4))
        case.set(checkpointing=False, pause_at=step)
        case.fault("autograd-enabled", requests={step: {"grad": True}}, begins=step)
    if case.has("activation-spike"):
        case.set(checkpointing=False)
        for batch in batches:
            batch["validates"] = False
        ids = ("activation-spike", "vision-spike")
        habits.spike(case, "activation-spike", case.pick("items", "pixels"), 2.5, 8, ids=ids)
    if case.has("quadratic-attention"):
        for batch in batches:
            batch["pixels"] *= 4
        case.fault("quadratic-attention", eager_attention=True)
    if case.has("large-request"):
        fault = habits.spike(case, "large-request", "catalogue", 40, 120)
        batches[max(fault.requests)]["validates"] = True

    def field_of(failure):
        return "catalogue" if habits.is_at(failure, "recall_at_one") else "pixels"

    habits.inputs(case, field_of)
    habits.in_pieces(case, "recall_at_one")
    case.edits["inference-mode"] = habits.stop_recording
