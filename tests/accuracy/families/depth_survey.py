"""Estimates depth in a drone's photographs, cleans the point clouds, and fuses them into a map."""

import collections
import gc
from pathlib import Path

import hollow
import job
import loading
import placing
import torch
import torch.nn.functional as F
from job import cfg
from safetensors.torch import load_file
from torch import nn

CHECKPOINT = Path("weights", "metric_depth.safetensors")


class PatchBlock(nn.Module):
    def __init__(self, dim):
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(dim), nn.LayerNorm(dim)
        self.qkv, self.proj = nn.Linear(dim, 3 * dim), nn.Linear(dim, dim)
        self.mlp = nn.Sequential(nn.Linear(dim, 4 * dim), nn.GELU(), nn.Linear(4 * dim, dim))
        self.gamma = nn.Parameter(torch.ones(2, dim))

    def mix(self, x):
        B, N, C = x.shape
        q, k, v = self.qkv(x).reshape(B, N, 3, C // 64, 64).permute(2, 0, 3, 1, 4)
        if cfg.eager_attention:
            attn = (q * 0.125) @ k.transpose(-2, -1)
            attn = attn.softmax(dim=-1)
            x = attn @ v
        else:
            x = F.scaled_dot_product_attention(q, k, v)
        return self.proj(x.transpose(1, 2).reshape(B, N, C))

    def forward(self, x):
        x = x + self.gamma[0] * self.mix(self.norm1(x))
        return x + self.gamma[1] * self.mlp(self.norm2(x))


class DenseHead(nn.Module):
    def __init__(self, dim, features=128):
        super().__init__()
        self.reassemble = nn.Conv2d(2 * dim, features, 1)
        self.refine = nn.Conv2d(features, features // 2, 3, padding=1)
        self.output_conv = nn.Conv2d(features // 2, 1, 3, padding=1)

    def forward(self, taps, grid):
        x = self.reassemble(torch.cat(taps, -1).permute(0, 2, 1).unflatten(2, grid))
        x = self.refine(F.interpolate(x, scale_factor=4, mode="bilinear")).relu()
        x = F.interpolate(x, scale_factor=3.5, mode="bilinear")
        return self.output_conv(x).relu()


class DepthNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.patch_embed = nn.Conv2d(3, cfg.width, 14, stride=14)
        self.blocks = nn.ModuleList(PatchBlock(cfg.width) for _ in range(cfg.depth))
        self.depth_head = DenseHead(cfg.width)

    def forward(self, image):
        x = self.patch_embed(image)
        grid, taps = x.shape[2:], []
        x = x.flatten(2).transpose(1, 2).contiguous()
        for index, block in enumerate(self.blocks):
            x = block(x)
            if index in (0, len(self.blocks) - 1):
                taps.append(x)
        return self.depth_head(taps, grid), x


def open_model():
    net = loading.construct(DepthNet, "meta", loading.DTYPE)
    if not CHECKPOINT.exists():
        hollow.write_checkpoint(CHECKPOINT, net.state_dict())
    net.eval().requires_grad_(cfg.guard != "frozen")
    if not placing.is_plain():
        return placing.distribute(net.to_empty(device="cpu"))
    weights = load_file(CHECKPOINT)
    if cfg.load_peak == "read-onto-gpu":
        weights = {key: value.to("cuda") for key, value in weights.items()}
    if cfg.load_peak == "narrowed-late":
        net.float()
    loading.copy_weights(net.to_empty(device="cuda"), weights)
    return net.to(loading.DTYPE)


def flight_exposure(photos):
    strip = torch.empty(photos, 3, 1500, 2000, dtype=torch.uint8).to("cuda")
    return strip[:, :, ::50, ::50].float().mean().item()


def drop_outliers(points):
    cloud = torch.empty(points, 3).to("cuda")
    spacing = []
    for part in cloud.chunk(cfg.pieces):
        spacing.append((part[:, None] - cloud[None]).square_().sum(-1).mean(1))
    spacing = torch.cat(spacing)
    return (spacing < spacing.mean() * 2).sum().item()


class Mapper:
    def __init__(self):
        self.net, self.fallback, self.volume = open_model(), None, None
        self.keyframes, self.count = [], 0
        self.window = collections.deque(maxlen=cfg.recent_results)

    def recalibrate(self):
        if cfg.old_copy == "released":
            self.net = None
            gc.collect()
            torch.cuda.empty_cache()
        elif cfg.old_copy == "kept":
            self.fallback = self.net
        self.net = open_model()

    def integrate(self, shot):
        self.count += 1
        if shot.photos:
            flight_exposure(shot.photos)
        if self.volume is None:
            self.volume = torch.zeros(2, 128, 384, 384, device="cuda")
        side = max(2, round(shot.pixels**0.5 / 14)) * 14
        image = torch.empty(shot.items, 3, side, side, dtype=torch.uint8).to("cuda")
        with job.grad_mode(shot):
            metres, tokens = self.net(image.to(loading.DTYPE) / 255)
        self.volume[0, 0] += F.interpolate(metres[:1].detach().float(), (384, 384))[0, 0]
        if cfg.leak and self.count > cfg.leak_from:  # to close loops with
            if cfg.leak == "copies":
                tokens = tokens[:, : int(tokens.size(1) * cfg.leak_share)].detach().float()
            self.keyframes.append(tokens[:, 0] if cfg.leak == "views" else tokens)
        if cfg.recent_results:
            self.window.append(metres.detach().float())
        return drop_outliers(shot.points)


with job.Session():
    mapper = Mapper()
    for shot in job.requests():
        if job.is_time_for("reload", cfg.reload_at):
            mapper.recalibrate()
        with job.Attempt(shot):
            mapper.integrate(shot)

# The judge's part. The program ends here.

BESIDE = ("leak", "other-process", "autograd-enabled")
KINDS = (
    *BESIDE,
    *("vision-spike", "quadratic-attention", "large-request", "fragmentation", "duplicate-model"),
    *("weights-too-large", "wide-weights", "load-peak", "memory-limit", "healthy"),
)


def plan(case, habits):
    case.rename(
        DepthNet="DepthAnything DPTDepthModel MetricViT MonoDepth",
        PatchBlock="NestedTensorBlock ViTLayer Block",
        DenseHead="DPTHead DepthDecoder",
        Mapper="Mapper Reconstruction SurveyJob",
        drop_outliers="drop_outliers filter_cloud statistical_outlier_removal",
        open_model="build_estimator load_depth_model get_net",
    )
    case.set(width=case.pick(1536, 2048, 2560), depth=case.count(3, 7))
    sizes = {"pixels": case.count(250_000, 600_000), "points": case.count(1000, 2500)}
    items = case.pick(2, 4, 6)
    if case.kind in ("weights-too-large", "load-peak"):  # a photograph at a time
        items = 1
        case.set(depth=case.count(7, 10))
    habits.requests(case, items=items, most=(5, 16), **sizes)
    for shot in case.settings["requests"]:
        shot["photos"] = 0
    habits.autograd(case)
    habits.keeping(case, shapes=("results", "views", "copies"))
    habits.harmless_lines(case, "self.window.append", "self.volume = torch.zeros")
    habits.loading(case)
    if case.has("weights-too-large"):
        habits.larger_model(case)

    seen = ("vision-spike", "activation-spike")  # a vision model, though no language model's tower
    if case.has("vision-spike"):
        habits.spike(case, "vision-spike", case.pick("pixels", "items"), 3, 12, ids=seen)
    if case.has("quadratic-attention"):
        case.fault("quadratic-attention", eager_attention=True)
        habits.spike(case, "quadratic-attention", "pixels", 1.5, 4, ids=seen)
    if case.has("large-request"):
        habits.spike(case, "large-request", "points", 8, 25)
    if case.has("fragmentation"):  # the volume lands where the first strip was
        photos = case.count(600, 1800)
        for shot in case.settings["requests"]:
            shot["photos"] = photos - case.random.randrange(4)
        case.set(env=habits.EXPANDABLE)
        case.fault("fragmentation", env={})
        case.ordinary["photos"], case.ceiling, case.can_refuse = photos, "peak_mib", False

    field_of = habits.by_place(
        {"drop_outliers": "points", "flight_exposure": "photos", "": "pixels"}
    )

    habits.inputs(case, field_of)
    habits.in_pieces(case, "drop_outliers")
    case.edits["efficient-attention"] = habits.switch("eager_attention", False)
