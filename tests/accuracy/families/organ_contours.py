"""Outlines organs in CT volumes with a 3D U-Net and a sliding window, and measures them."""

import job
import loading
import torch
import torch.nn.functional as F
from job import cfg
from torch import nn

ROI, MATRIX = 96, 512


class DoubleConv(nn.Module):
    def __init__(self, inputs, outputs, stride=1):
        super().__init__()
        self.conv1 = nn.Conv3d(inputs, outputs, 3, stride, 1, bias=False)
        self.conv2 = nn.Conv3d(outputs, outputs, 3, 1, 1, bias=False)
        self.norm1, self.norm2 = nn.GroupNorm(8, outputs), nn.GroupNorm(8, outputs)

    def forward(self, x):
        x = F.leaky_relu(self.norm1(self.conv1(x)), inplace=True)
        return F.leaky_relu(self.norm2(self.conv2(x)), inplace=True)


class VolumeNet(nn.Module):
    def __init__(self):
        super().__init__()
        widths = [cfg.features << level for level in range(5)]
        self.stem = DoubleConv(1, widths[0])
        self.down = nn.ModuleList(DoubleConv(a, b, 2) for a, b in zip(widths, widths[1:]))
        pairs = zip(widths[:0:-1], widths[-2::-1])
        self.up = nn.ModuleList(DoubleConv(a + b, b) for a, b in pairs)
        self.seg_head = nn.Conv3d(widths[0], cfg.organs, 1)

    def forward(self, x):
        skips, x = [], self.stem(x)
        for stage in self.down:
            skips.append(x)
            x = stage(x)
        for stage in self.up:
            x = stage(torch.cat([F.interpolate(x, scale_factor=2), skips.pop()], dim=1))
        return self.seg_head(x)


def intensity_window(slices):
    """The scanner's range of values, from every sixteenth slice of the raw series."""
    series = torch.empty(slices, MATRIX, MATRIX, dtype=torch.int16).cuda()
    sample = series[::16, ::4, ::4].float()
    return sample.mean().item(), sample.std().item()


def sliding_window(network, volume):
    """Along the body's axis, in two windows that overlap by half."""
    batch, _, depth, *plane = volume.shape
    votes = torch.zeros(batch, cfg.organs, depth, *plane, device="cuda")
    for start in range(0, depth - ROI + 1, ROI // 2):
        votes[:, :, start : start + ROI] += network(volume[:, :, start : start + ROI])
    return votes.softmax(dim=1)


def to_original_spacing(probabilities, slices):
    labels = []
    for patient in probabilities.detach():
        for slab in patient[None].chunk(cfg.pieces, dim=2):
            size = (max(1, slices * slab.size(2) // patient.size(1)), MATRIX // 2, MATRIX // 2)
            labels.append(F.interpolate(slab, size, mode="trilinear").argmax(dim=1).byte())
    return labels


class Predictor:
    def __init__(self):
        self.networks = [loading.restore(VolumeNet, "fold_0")]
        self.cohort, self.done, self.atlas = {}, 0, None

    def keep_for_report(self, probabilities):
        if cfg.leak == "views":  # the middle slice, for a thumbnail
            probabilities = probabilities[:, :, ROI * 3 // 4]
        elif cfg.leak == "copies":
            depth = max(1, int(probabilities.size(2) * cfg.leak_share))
            probabilities = probabilities[:, :, :depth].detach().half()
        self.cohort[f"study_{self.done:03}"] = probabilities

    def predict_study(self, study):
        if study.raw_slices:
            intensity_window(study.raw_slices)
        if self.atlas is None:
            self.atlas = torch.zeros(cfg.organs, 128, 128, 128, device="cuda")
        side = max(16, int(study.area**0.5) // 16 * 16)
        volume = torch.empty(study.items, 1, ROI * 3 // 2, side, side, dtype=torch.int16).cuda()
        volume = volume.to(loading.DTYPE).clamp_(-1000, 1000).div_(1000)
        with job.grad_mode(study):
            probabilities = sliding_window(self.networks[0], volume)
        if cfg.leak and self.done >= cfg.leak_from:
            self.keep_for_report(probabilities)
        self.done += 1
        labels = to_original_spacing(probabilities, study.slices)
        return sum((part > 0).sum().item() for part in labels)


def segment_all():
    predictor = Predictor()
    for study in job.requests():
        if loading.is_reload_due(predictor.networks):
            predictor.networks = [loading.restore(VolumeNet, "fold_0")]
        with job.Attempt(study):
            predictor.predict_study(study)


with job.Session():
    segment_all()

# The judge's part. The program ends here.

BESIDE = ("leak", "other-process", "autograd-enabled")
KINDS = (*BESIDE, "activation-spike", "large-request", "fragmentation", "memory-limit", "healthy")


def plan(case, habits):
    case.rename(
        VolumeNet="UNet3D DynUNet PlainConvUNet VNet SegResNet",
        DoubleConv="DoubleConv StackedConvBlocks ConvStage",
        sliding_window="sliding_window sliding_window_inference predict_tiled",
        to_original_spacing="to_original_spacing resample_back export_labels",
        Predictor="Predictor Inferer AutoContour",
        predict_study="predict_study segment_scan run_case",
        restore="restore load_fold initialize_network",
    )
    case.set(features=case.pick(32, 48, 64), organs=case.pick(5, 14, 25))
    sizes = {"area": case.pick(112, 128, 160) ** 2, "slices": case.count(70, 160)}
    habits.requests(case, items=case.pick(1, 1, 2), most=(4, 14), **sizes)
    for study in case.settings["requests"]:
        study["raw_slices"] = 0
    habits.autograd(case)
    habits.keeping(case, shapes=("results", "views", "copies"))
    habits.harmless_lines(case, "self.atlas = torch.zeros")
    habits.loading(case)
    if case.has("activation-spike"):  # a network for images, though of three dimensions
        ids = ("activation-spike", "vision-spike")
        where = {r"\|.*votes": (*ids, "large-request")}
        field = case.pick("area", "items")
        habits.spike(case, "activation-spike", field, 3, 8, ids=ids, where=where)
    if case.has("large-request"):  # the whole body, in thin slices
        habits.spike(case, "large-request", "slices", 15, 40)
    if case.has("fragmentation"):  # the atlas lands where the first series, a 4D one, was
        slices = case.count(12_000, 30_000)
        for study in case.settings["requests"]:
            study["raw_slices"] = int(slices * case.random.uniform(0.998, 1))
        case.set(env=habits.EXPANDABLE)
        case.fault("fragmentation", env={})
        case.ordinary["raw_slices"], case.ceiling, case.can_refuse = slices, "peak_mib", False

    field_of = habits.by_place(
        {"to_original_spacing": "slices", "intensity_window": "raw_slices", "": "area"}
    )

    habits.inputs(case, field_of)
    habits.in_pieces(case, "to_original_spacing")
