"""Picks highlights from recorded matches, by the action, the crowd's noise and the motion."""

import history
import job
import loading
import nets
import recent
import torch
import torch.nn.functional as F
from job import cfg
from torch import nn

SIDE, MELS, SOUND_WIDTH, EVENTS = 224, 128, 1536, 17


class ActionNet(nn.Module):
    """Attends over space and time at once."""

    def __init__(self):
        super().__init__()
        self.tubelets = nn.Conv3d(3, cfg.width, (2, 16, 16), stride=(2, 16, 16))
        self.blocks = nn.ModuleList(nets.Block(cfg.width) for _ in range(cfg.depth))
        self.head = nn.Linear(cfg.width, EVENTS)

    def forward(self, clips):
        tokens = nets.through(self.blocks, self.tubelets(clips).flatten(2).mT.contiguous())
        return self.head(tokens.mean(1)), tokens


class CrowdNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.patches = nn.Conv2d(1, SOUND_WIDTH, 16, stride=10)
        self.layers = nn.ModuleList(nets.Block(SOUND_WIDTH) for _ in range(3))
        self.classifier = nn.Linear(SOUND_WIDTH, 527)

    def forward(self, fbank):
        x = nets.through(self.layers, self.patches(fbank).flatten(2).mT.contiguous())
        return self.classifier(x.mean(1)).sigmoid()


class MotionNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1, self.conv2 = nn.Conv2d(6, 64, 7, 2, 3), nn.Conv2d(64, 128, 5, 2, 2)
        self.deconv = nn.ConvTranspose2d(128, 64, 4, 2, 1)
        self.predict_flow = nn.Conv2d(128, 2, 3, padding=1)

    def forward(self, pairs):
        fine = F.leaky_relu(self.conv1(pairs), 0.1)
        coarse = F.leaky_relu(self.conv2(fine), 0.1)
        return self.predict_flow(torch.cat([fine, self.deconv(coarse)], dim=1))


def spot_actions(model, segment):
    clips = torch.empty(segment.items, 3, segment.frames, SIDE, SIDE, dtype=torch.uint8).cuda()
    logits, tokens = model(clips.to(loading.DTYPE) / 255)
    return logits.softmax(-1).amax(-1), tokens.float()


def rate_crowd(model, segment):
    fbank = torch.empty(segment.items, 1, MELS, segment.hops, dtype=loading.DTYPE).cuda()
    return model(fbank).amax(-1)


def measure_motion(model, segment):
    frames = nets.read_images(8 * segment.items, segment.pixels, multiple=4)
    pairs = frames.view(-1, 6, *frames.shape[2:])
    speeds = [model(part.to(loading.DTYPE)).abs().mean((1, 2, 3)) for part in pairs.chunk(cfg.runs)]
    return torch.cat(speeds).view(segment.items, -1).amax(-1)


def find_replays(segment):
    """A replay looks like an earlier moment of the broadcast."""
    prints = F.normalize(torch.empty(segment.seen, 256).cuda(), dim=1)
    return torch.cat([(rows @ prints.T).amax(1) for rows in prints.chunk(cfg.pieces)]).cpu()


class Reel:
    def __init__(self):
        self.spotters = [loading.restore(ActionNet, "actions")]
        self.crowd = loading.restore(CrowdNet, "audioset")
        self.flow = loading.restore(MotionNet, "flow")
        self.features = history.Journal(self.spotters[0])

    def start_match(self):
        if loading.is_reload_due(self.spotters):
            self.spotters = [loading.restore(ActionNet, "actions")]

    def score_segment(self, segment):
        motion = measure_motion(self.flow, segment)
        noise = rate_crowd(self.crowd, segment)
        action, tokens = spot_actions(self.spotters[0], segment)
        self.features.note_result(tokens)
        recent.keep_recent(tokens)
        return (action * noise + 0.1 * motion).tolist()


with job.Session():
    reel, timeline = Reel(), []
    for segment in job.requests():
        reel.start_match()
        with job.Attempt(segment), job.grad_mode(segment):
            timeline.append((reel.score_segment(segment), find_replays(segment)))

# The judge's part. The program ends here.

import math  # noqa: E402

BESIDE = ("leak", "other-process", "autograd-enabled")
KINDS = (
    *BESIDE,
    *("vision-spike", "audio-spike", "activation-spike", "large-request", "duplicate-model"),
    *("weights-too-large", "load-peak", "healthy"),
)
SHARE = 4


def plan(case, habits):
    habits.models(case)
    case.rename(
        MotionNet="FlowNetS MotionNet LiteFlowNet",
        Reel="Reel HighlightPipeline MatchProcessor",
        score_segment="score_segment process_chunk analyse",
        spot_actions="spot_actions classify_clips run_spotter",
        measure_motion="measure_motion compute_flow motion_energy",
        find_replays="find_replays match_fingerprints self_similarity",
    )
    if case.names_tell:
        case.rename(
            ActionNet="VideoMAE VideoEncoder VivitModel InternVideo2",
            CrowdNet="ASTModel AudioTagger AudioSpectrogramTransformer BEATs",
        )
    case.set(width=case.pick(1536, 2048, 2560), depth=case.count(4, 7), runs=1)
    is_about_weights = case.kind in ("duplicate-model", "weights-too-large", "load-peak")
    if is_about_weights:
        case.set(width=case.pick(2560, 3072), depth=case.count(6, 8))
    sizes = {
        "frames": case.pick(16, 32),
        "hops": case.pick(512, 1024),
        "pixels": case.pick(640 * 360, 854 * 480),
        "seen": case.count(2000, 5000),
    }
    items = case.pick(1, 2) if is_about_weights else case.pick(1, 2, 4)
    habits.requests(case, items=items, most=(6, 20), **sizes)
    habits.autograd(case)
    habits.keeping(case)
    habits.loading(case)
    if case.has("weights-too-large"):
        habits.larger_model(case)

    if case.has("vision-spike"):  # a long shot, sampled at a fixed rate
        ids = habits.spike_ids(case, "vision-spike")
        habits.spike(case, "vision-spike", "frames", 4, 16, ids=ids)
    if case.has("audio-spike"):
        habits.spike(case, "audio-spike", "hops", 12, 50, ids=habits.spike_ids(case, "audio-spike"))
    if case.has("activation-spike"):  # a feed in 4K; the flow network's input is video too
        ids = ("activation-spike", "vision-spike")
        habits.spike(case, "activation-spike", "pixels", 9, 36, ids=ids)
    if case.has("large-request"):
        habits.spike(case, "large-request", "seen", 8, 20)

    field_of = habits.by_place(
        {"find_replays": "seen", "measure_motion": "pixels", "rate_crowd": "hops", "": "frames"}
    )

    def chunk(settings, factor, failure):
        name = {"seen": "pieces", "pixels": "runs"}.get(field_of(failure))
        if not name or not habits.is_share(factor):
            return None
        return {name: settings[name] * math.ceil(1 / factor)}

    habits.inputs(case, field_of)
    case.edits["chunk"] = chunk
    case.edits["unload-other-model"] = habits.switch("takes_turns", True)
