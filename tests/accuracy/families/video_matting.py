"""Cuts people out of video with a convolutional network, and exports them on a new background."""

import collections

import job
import loading
import torch
import torch.nn.functional as F
from job import cfg
from torch import nn


def conv_bn(inputs, outputs, stride=1):
    convolution = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
    return nn.Sequential(convolution, nn.GroupNorm(8, outputs), nn.ReLU(inplace=True))


class Pyramid(nn.Module):
    def __init__(self, widths):
        super().__init__()
        self.stages = nn.ModuleList(
            nn.Sequential(conv_bn(a, b, 2), conv_bn(b, b)) for a, b in zip([3, *widths], widths)
        )

    def forward(self, x):
        features = []
        for stage in self.stages:
            x = stage(x)
            features.append(x)
        return features


class Fuser(nn.Module):
    def __init__(self, widths):
        super().__init__()
        pairs = zip(widths[:0:-1], widths[-2::-1])
        self.ups = nn.ModuleList(conv_bn(a + b, b) for a, b in pairs)
        self.project = nn.Conv2d(widths[0], 1, 1)

    def forward(self, features):
        x = features[-1]
        for up, skip in zip(self.ups, features[-2::-1]):
            x = up(torch.cat([F.interpolate(x, skip.shape[-2:], mode="bilinear"), skip], dim=1))
        return self.project(x).sigmoid(), x


class Matter(nn.Module):
    def __init__(self):
        super().__init__()
        widths = [cfg.channels << level for level in range(5)]
        self.backbone, self.decoder = Pyramid(widths), Fuser(widths)

    def forward(self, src):
        return self.decoder(self.backbone(src))


def frame_size(pixels):
    height = max(32, int((pixels * 9 / 16) ** 0.5) // 32 * 32)
    return height, max(32, pixels // height // 32 * 32)


def composite(alpha, pixels):
    height, width = frame_size(pixels)
    for band in alpha.detach().float().chunk(cfg.pieces, dim=2):
        size = (max(1, height // cfg.pieces), width)
        matte = F.interpolate(band, size, mode="bilinear")
        green = torch.tensor([0.47, 1.0, 0.6]).cuda().view(1, 3, 1, 1)
        ((1 - matte) * green).mul_(255).byte()[..., :1, :1].cpu()


def background_plate(frames):
    """How bright the clip is, from a few of its frames."""
    clip = torch.empty(frames, 3, 1080, 1920, dtype=torch.uint8).cuda()
    return clip[:: max(1, frames // 4)].float().mean(dim=0).amax().item()


def convert_video():
    models, canvas = [loading.restore(Matter, "matting")], None
    states, preview = [], collections.deque(maxlen=cfg.recent_results)

    def step(request, number):
        nonlocal canvas
        if request.plate:
            background_plate(request.plate)
        if canvas is None:
            canvas = torch.zeros(8, 3, 1080, 1920, device="cuda")
        shape = (request.items, 3, *frame_size(request.pixels))
        src = torch.empty(shape, dtype=torch.uint8).cuda().to(loading.DTYPE).div_(255)
        with job.grad_mode(request):
            alpha, hidden = models[0](src)
        if cfg.leak and number >= cfg.leak_from:
            if cfg.leak == "copies":
                channels = max(1, int(cfg.channels * cfg.leak_share))
                states.append(hidden[:, :channels].detach().clone())
            else:
                states.append(hidden[-1] if cfg.leak == "views" else hidden)
        if cfg.recent_results:
            preview.append(alpha.detach().float())
        del hidden
        composite(alpha, request.export)

    for number, request in enumerate(job.requests()):
        if loading.is_reload_due(models):
            models[:] = [loading.restore(Matter, "matting")]
        with job.Attempt(request):
            step(request, number)


with job.Session():
    convert_video()

# The judge's part. The program ends here.

BESIDE = ("leak", "other-process", "autograd-enabled")
KINDS = (*BESIDE, "vision-spike", "large-request", "fragmentation", "memory-limit", "healthy")


def plan(case, habits):
    case.rename(
        Matter="MattingNetwork MODNet PortraitMatting BiRefNet",
        Pyramid="ResNetEncoder Backbone ImageEncoder",
        Fuser="UNetDecoder Decoder FusionHead",
        composite="composite write_frames apply_background",
        convert_video="convert_video run_inference process_clip",
        restore="restore load_network create_model",
    )
    case.set(channels=case.pick(64, 96, 128))
    sizes = {"pixels": case.count(400_000, 1_200_000), "export": case.count(900_000, 2_100_000)}
    habits.requests(case, items=case.pick(2, 4, 8), most=(5, 16), **sizes)
    for request in case.settings["requests"]:
        request["plate"] = 0
    habits.autograd(case)
    habits.keeping(case, shapes=("results", "views", "copies"))
    habits.harmless_lines(case, "preview.append", "canvas = torch.zeros")
    habits.loading(case)
    if case.has("vision-spike"):  # a vision model, though no language model's tower
        ids = ("vision-spike", "activation-spike")
        habits.spike(case, "vision-spike", case.pick("pixels", "items"), 3, 10, ids=ids)
    if case.has("large-request"):
        habits.spike(case, "large-request", "export", 25, 60)
    if case.has("fragmentation"):  # the canvas lands where the first clip was
        frames = case.count(1200, 3000)
        for request in case.settings["requests"]:
            request["plate"] = int(frames * case.random.uniform(0.995, 1))
        case.set(env=habits.EXPANDABLE)
        case.fault("fragmentation", env={})
        case.ordinary["plate"], case.ceiling, case.can_refuse = frames, "peak_mib", False

    field_of = habits.by_place({"composite": "export", "background_plate": "plate", "": "pixels"})

    habits.inputs(case, field_of)
    habits.in_pieces(case, "composite")
