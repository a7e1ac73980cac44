"""Indexes videos: decodes a window of clips on the GPU, and encodes a few frames of each."""

import job
import loading
import nets
import torch
from job import cfg

SIDE = 448


def decode_clip(frames):
    return torch.empty(frames, 3, SIDE, SIDE, dtype=torch.uint8).cuda()


def channel_means(frames):
    """Over a sample of the collection, before the model is loaded."""
    return decode_clip(frames)[::100].float().mean(dim=(0, 2, 3)).cpu()


class Library:
    def __init__(self, encoder):
        self.encoder, self.previews = encoder, []

    def add_window(self, request):
        clips = []
        for _ in range(request.clips):
            clips.append(decode_clip(request.frames))
            if request.previews:
                self.previews.append(clips[-1][: request.previews].flip(1))
        with job.grad_mode(request):
            return [self.encoder(clip[:1]).cpu() for clip in clips]


with job.Session():
    if cfg.sample_frames:
        channel_means(cfg.sample_frames)
    library = Library(loading.restore(lambda: nets.VisionEncoder(2048), "encoder"))
    for request in job.requests():
        with job.Attempt(request):
            library.add_window(request)

# The judge's part. The program ends here.

BESIDE = ("other-process",)
KINDS = ("fragmentation", "healthy")
SHARE = 0.3


def plan(case, habits):
    """The last window is no larger than an earlier one, but its clip fits none of the holes."""
    habits.models(case)
    case.rename(
        Library="Library VideoIndex Catalogue",
        decode_clip="decode_clip read_video load_frames",
        add_window="add_window ingest index_clips",
    )
    case.set(load_style=case.pick("on-gpu", "empty", "moved"), sample_frames=0)

    def window(clips, frames, previews=0):
        return {"items": 1, "clips": clips, "frames": int(frames), "previews": int(previews)}

    clips, frames = case.pick(1, 2, 3, 4, 6), case.count(1500, 6000)
    if case.chance(0.3):  # the weights land in the sample's segment
        case.set(sample_frames=3 * frames)
        before, longest = [], 3 * frames * case.random.uniform(0.99, 1)
    else:
        share = case.random.uniform(0.06, 0.1)
        before = [window(clips, frames)] * case.count(1, 3)
        before.append(window(clips, frames * (0.99 - share), frames * share))
        longest = frames * case.random.uniform(max(0.97, 0.4 * clips), max(1, 0.85 * clips))
    quiet = [window(1, frames / 4)] * case.pick(0, 1, 3)
    case.set(requests=[*before, *quiet, window(1, longest)])
    case.ordinary, case.ceiling, case.can_refuse = {"frames": frames}, "peak_mib", False
    if case.has("fragmentation"):
        case.set(env=habits.EXPANDABLE)
        case.fault("fragmentation", env={})
    habits.inputs(case, lambda _: "frames")
    habits.weights(case)
