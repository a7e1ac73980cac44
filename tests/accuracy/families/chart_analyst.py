"""Answers questions about charts in reports, and marks on the page where each answer came from."""

import history
import job
import loading
import nets
import recent
import torch
import torch.nn.functional as F
from job import cfg
from torch import nn

TILE, GRID, MAX_NEW_TOKENS = 448, 32, 2


class TileEncoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.patch_embedding = nn.Conv2d(3, cfg.tower_width, nets.PATCH, stride=nets.PATCH)
        self.layers = nn.ModuleList(nets.Block(cfg.tower_width) for _ in range(cfg.tower_depth))

    def forward(self, pixel_values):
        patches = self.patch_embedding(pixel_values).flatten(2).mT.contiguous()
        return nets.through(self.layers, patches)


class ChartModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.vision_model, self.language_model = TileEncoder(), nets.LanguageModel()
        self.mlp1 = nn.Sequential(
            nn.Linear(4 * cfg.tower_width, cfg.width), nn.GELU(), nn.Linear(cfg.width, cfg.width)
        )

    def extract_feature(self, tiles):
        """A pixel shuffle makes one token of every four patches."""
        features = []
        for group in tiles.chunk(cfg.tile_groups):
            grid = self.vision_model(group).mT.unflatten(2, (GRID, GRID))
            features.append(self.mlp1(F.pixel_unshuffle(grid, 2).flatten(2).mT))
        return torch.cat(features)


def dynamic_preprocess(query):
    """Each page becomes tiles and a thumbnail."""
    count = query.items * (max(1, query.pixels // TILE**2) + 1)
    tiles = torch.empty(count, 3, TILE, TILE, dtype=torch.uint8).cuda()
    return tiles.to(loading.DTYPE).div_(127.5).sub_(1)


def locate_evidence(hidden, image_tokens, query):
    """For each quoted cell, its strongest match at the size at which the page is shown."""
    relevance = hidden[:, -1:] @ hidden[:, :image_tokens].mT
    coarse = relevance[..., :256].float().view(-1, 1, 16, 16).repeat(1, query.cells, 1, 1)
    peaks = []
    for maps in coarse.chunk(cfg.pieces, dim=1):
        peaks.append(F.interpolate(maps, (1650, 1275), mode="bilinear").flatten(2).argmax(2))
    return torch.cat(peaks, dim=1).tolist()


class Analyst:
    def __init__(self):
        self.models = [loading.restore(ChartModel, "chart-qa")]
        self.audit = history.Journal(self.models[0].language_model)

    def reload_if_updated(self):
        if loading.is_reload_due(self.models):
            self.models = [loading.restore(ChartModel, "chart-qa")]

    def write_answer(self, pages, input_ids):
        decoder, cache = self.models[0].language_model, nets.PastKeys()
        keep = slice(None) if cfg.all_logits else slice(-1, None)
        hidden, logits = decoder(input_ids, pages, cache, keep)
        answer = [logits[:, -1:].argmax(-1)]
        while len(answer) < MAX_NEW_TOKENS:
            logits = decoder(answer[-1], None, cache, keep)[1]
            answer.append(logits.argmax(-1))
        return torch.cat(answer, dim=1).tolist(), hidden

    def handle_query(self, query):
        pages = self.models[0].extract_feature(dynamic_preprocess(query))
        pages = pages.reshape(query.items, -1, cfg.width)
        answer, hidden = self.write_answer(pages, nets.read_prompts(query.items, query.tokens))
        boxes = locate_evidence(hidden.detach(), pages.size(1), query)
        states = hidden.float()
        self.audit.note_result(states)
        recent.keep_recent(states)
        return {"answer": answer, "evidence": boxes}


def serve():
    analyst = Analyst()
    for query in job.requests():
        analyst.reload_if_updated()
        with job.Attempt(query), job.grad_mode(query):
            analyst.handle_query(query)


with job.Session():
    serve()

# The judge's part. The program ends here.

import math  # noqa: E402

BESIDE = ("leak", "other-process", "autograd-enabled")
KINDS = (
    *BESIDE,
    *("vision-spike", "prefill-spike", "logits-spike", "quadratic-attention", "large-request"),
    *("duplicate-model", "wide-weights", "healthy"),
)
SHARE = 4


def plan(case, habits):
    habits.models(case)
    case.rename(
        ChartModel="InternVLChatModel ChartLlama DocOwl TinyChart",
        Analyst="Analyst DocQAService ChartReader Predictor",
        extract_feature="extract_feature encode_images get_image_features",
        locate_evidence="locate_evidence highlight_cells ground_answer",
        write_answer="write_answer generate greedy_decode",
        handle_query="handle_query ask predict answer_question",
    )
    if case.names_tell:
        case.rename(TileEncoder="InternVisionModel SiglipVisionModel DocViT TileEncoder")
    case.set(width=case.pick(2048, 2560, 3584), depth=case.count(3, 5), tower_depth=3)
    case.set(all_logits=False, tile_groups=1)
    sizes = {"pixels": case.count(600_000, 1_600_000), "tokens": case.count(200, 1500)}
    habits.requests(case, items=case.pick(1, 1, 2, 4), most=(6, 20), cells=6, **sizes)
    habits.autograd(case)
    habits.keeping(case)
    habits.loading(case)

    vision, text, logits = (
        habits.spike_ids(case, f"{name}-spike") for name in ("vision", "prefill", "logits")
    )
    if case.has("vision-spike"):  # the tiles become tokens, so the decoder may be what runs short
        where = {"write_answer": (*vision, "prefill-spike")}
        habits.spike(case, "vision-spike", "pixels", 5, 16, ids=vision, where=where)
    if case.has("prefill-spike"):  # the text of the whole report is pasted in
        habits.spike(case, "prefill-spike", "tokens", 15, 50, ids=text)
    if case.has("logits-spike"):
        case.set(vocabulary=case.pick(92553, 128256, 151936))
        case.fault("logits-spike", all_logits=True, ids=logits)
    if case.has("quadratic-attention"):
        case.fault("quadratic-attention", eager_attention=True)
        if case.chance(0.6):
            habits.spike(case, "quadratic-attention", "tokens", 3, 8, ids=text)
    if case.has("large-request"):  # "give me the whole table"
        habits.spike(case, "large-request", "cells", 30, 120)

    def field_of(failure):
        if habits.is_at(failure, "locate_evidence"):
            return "cells"
        query = case.settings_with(case.faults)["requests"][failure["step"]]
        is_mostly_text = query["tokens"] > query["pixels"] / 28**2
        return "tokens" if is_mostly_text and habits.is_at(failure, "write_answer") else "pixels"

    def chunk(settings, factor, failure):
        name = habits.by_place(
            {"locate_evidence": "pieces", "extract_feature": "tile_groups", "": None}
        )(failure)
        if not name or not habits.is_share(factor):
            return None
        return {name: settings[name] * math.ceil(1 / factor)}

    habits.inputs(case, field_of)
    case.edits["chunk"] = chunk
    case.edits["last-logits"] = habits.switch("all_logits", False)
