"""Finds objects with a convolutional network, and scales their masks to the photograph's size."""

import history
import job
import loading
import nets
import recent
import torch.nn.functional as F
from job import cfg
from torch import nn


class Stage(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.down = nn.Conv2d(inputs, outputs, 3, stride=2, padding=1)
        self.norm, self.conv = nn.GroupNorm(16, outputs), nn.Conv2d(outputs, outputs, 3, padding=1)

    def forward(self, x):
        x = self.down(x)
        return x + self.conv(F.relu(self.norm(x)))


class MaskNet(nn.Module):
    def __init__(self):
        super().__init__()
        widths = [3, *(cfg.channels * times for times in (1, 4, 8, 16, 16))]
        self.stages = nn.ModuleList(map(Stage, widths, widths[1:]))
        self.protos = nn.Conv2d(widths[-1], 256, 1)

    def forward(self, x):
        x = x.to(self.protos.weight.dtype) / 255
        for stage in self.stages:
            x = stage(x)
        return self.protos(x)


def scale_masks(masks, pixels):
    size = int((pixels * 2 / 3) ** 0.5), int((pixels * 3 / 2) ** 0.5)
    areas = []
    for some in masks.chunk(cfg.pieces):
        areas.append(F.interpolate(some, size, mode="bilinear").gt_(0).sum(dim=(1, 2, 3)).cpu())
    return areas


class Predictor:
    def __init__(self):
        self.net = loading.restore(MaskNet, "masks")
        self.journal = history.Journal(self.net)

    def __call__(self, request):
        with job.grad_mode(request):
            protos = self.net(nets.read_images(request.items, request.pixels, 32))
        self.journal.note_result(protos)
        recent.keep_recent(protos)
        return scale_masks(protos.detach()[0, : request.found, None].float(), request.photo)


with job.Session():
    predictor = Predictor()
    for request in job.requests():
        with job.Attempt(request):
            predictor(request)

# The judge's part. The program ends here.

BESIDE = ("leak", "other-process", "autograd-enabled")
KINDS = (*BESIDE, "large-request", "activation-spike", "memory-limit", "healthy")
SHARE = 0.7


def plan(case, habits):
    habits.models(case)
    case.rename(
        MaskNet="MaskNet SegmentationModel Detector ConvSeg",
        Stage="Stage ConvBlock Bottleneck",
        Predictor="Predictor Segmenter Annotator",
        scale_masks="scale_masks postprocess process_mask to_original_size",
    )
    case.set(channels=case.pick(128, 160, 192), load_style=case.pick("on-gpu", "moved"))
    sizes = {"pixels": case.count(400_000, 1_600_000), "photo": case.count(500_000, 2_000_000)}
    habits.requests(case, items=case.pick(1, 2, 4), found=case.count(6, 25), **sizes)
    habits.autograd(case)
    habits.keeping(case, shapes=("hooks",))
    habits.weights(case)
    if case.has("large-request"):
        for fields in habits.spike(case, "large-request", "photo", 8, 30).requests.values():
            fields["found"] = case.count(60, 200)
    if case.has("activation-spike"):
        ids = ("activation-spike", "vision-spike")
        habits.spike(case, "activation-spike", case.pick("pixels", "items"), 3, 8, ids=ids)

    habits.inputs(
        case, lambda failure: "photo" if habits.is_at(failure, "scale_masks") else "pixels"
    )
    habits.in_pieces(case, "scale_masks")
    images_at_once, masks_at_once = case.edits["scale-batch"], case.edits["chunk"]
    case.edits["scale-batch"] = lambda *given: masks_at_once(*given) or images_at_once(*given)
