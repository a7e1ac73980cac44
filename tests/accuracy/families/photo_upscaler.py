"""Repairs old photographs: upscales them, adds detail by diffusion, and sizes them for print."""

import history
import job
import loading
import nets
import recent
import torch
import torch.nn.functional as F
from job import cfg
from torch import nn

GROWTH = 32


class DenseBlock(nn.Module):
    def __init__(self, features):
        super().__init__()
        self.conv1 = nn.Conv2d(features, GROWTH, 3, padding=1)
        self.conv2 = nn.Conv2d(features + GROWTH, GROWTH, 3, padding=1)
        self.conv3 = nn.Conv2d(features + 2 * GROWTH, features, 3, padding=1)

    def forward(self, x):
        x1 = F.leaky_relu(self.conv1(x), 0.2, inplace=True)
        x2 = F.leaky_relu(self.conv2(torch.cat((x, x1), 1)), 0.2, inplace=True)
        return self.conv3(torch.cat((x, x1, x2), 1)) * 0.2 + x


class RRDBNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv_first = nn.Conv2d(3, cfg.num_feat, 3, padding=1)
        self.body = nn.Sequential(*(DenseBlock(cfg.num_feat) for _ in range(cfg.num_block)))
        self.conv_up = nn.Conv2d(cfg.num_feat, cfg.num_feat, 3, padding=1)
        self.conv_last = nn.Conv2d(cfg.num_feat, 3, 3, padding=1)

    def forward(self, x):
        feat = self.conv_first(x)
        feat = feat + self.body(feat)
        feat = self.conv_up(F.interpolate(feat, scale_factor=2, mode="nearest"))
        return self.conv_last(F.leaky_relu(feat, 0.2, inplace=True))


class DetailUNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv_in = nn.Conv2d(6, 320, 4, stride=4)
        self.downsample = nn.Conv2d(320, cfg.width, 4, stride=4)
        self.mid_blocks = nn.ModuleList(nets.Block(cfg.width) for _ in range(cfg.depth))
        self.upsample = nn.Conv2d(cfg.width, 320 * 16, 1)
        self.norm_out, self.conv_out = nn.GroupNorm(32, 640), nn.Conv2d(640, 48, 3, padding=1)

    def forward(self, noisy, condition):
        skip = self.conv_in(torch.cat([noisy, condition], dim=1))
        h = self.downsample(F.silu(skip))
        tokens = nets.through(self.mid_blocks, h.flatten(2).transpose(1, 2).contiguous())
        h = F.pixel_shuffle(self.upsample(tokens.transpose(1, 2).reshape(h.shape)), 4)
        h = F.silu(self.norm_out(torch.cat([h, skip], dim=1)))
        return F.pixel_shuffle(self.conv_out(h), 4)


def load_networks():
    return [loading.restore(RRDBNet, "upscaler"), loading.restore(DetailUNet, "refiner")]


def tile_process(upscaler, refiner, img):
    rows, tiles = 8 * -(-img.size(2) // (8 * cfg.pieces)), []
    for tile in img.split(rows, dim=2):
        clean = upscaler(tile)
        sample = clean + 0.2 * torch.randn_like(clean)
        for _ in range(cfg.steps):
            sample = sample - 0.2 * refiner(sample, clean)
        tiles.append(sample)
    return torch.cat(tiles, dim=2)


def blur(image, radius=8):
    kernel = image.new_full((3, 1, 3, 3), 1 / 9)
    return F.conv2d(F.pad(image, (radius,) * 4, "replicate"), kernel, groups=3, dilation=radius)


def color_fix(output, source, pixels):
    """Takes the detail from the output and the tones from the source, at the size of the print."""
    strips, width = [], max(1, int((pixels * 4 / 3) ** 0.5))
    for pair in zip(output.chunk(cfg.strips, dim=2), source.chunk(cfg.strips, dim=2)):
        size = (max(1, pixels // width // cfg.strips), width)
        content, style = (F.interpolate(one.detach().float(), size, mode="bicubic") for one in pair)
        result = content - blur(content) + blur(style)
        strips.append(result.clamp_(0, 1).mul_(255).byte())
    return strips


def enhance(networks, photo):
    img = nets.read_images(photo.items, photo.pixels, multiple=8).to(loading.DTYPE) / 255
    output = tile_process(*networks, img).float()
    color_fix(output, img, photo.print_pixels)
    return output


with job.Session():
    networks = load_networks()
    journal = history.Journal(networks[1])
    for photo in job.requests():
        if loading.is_reload_due(networks):
            networks = load_networks()
        with job.Attempt(photo), job.grad_mode(photo):
            preview = enhance(networks, photo)
            journal.note_result(preview)
            recent.keep_recent(preview)
            del preview

# The judge's part. The program ends here.

BESIDE = ("leak", "other-process", "autograd-enabled", "duplicate-model")
KINDS = (
    *BESIDE,
    *("activation-spike", "large-request", "quadratic-attention"),
    *("wide-weights", "load-peak", "memory-limit", "healthy"),
)
SHARE = 4


def plan(case, habits):
    habits.models(case)
    case.rename(
        RRDBNet="RRDBNet BSRNet Generator SRModel",
        DenseBlock="DenseBlock ResidualDenseBlock RDB",
        DetailUNet="DetailUNet UNet2DModel ControlledUnetModel Refiner",
        load_networks="load_networks init_models load_upscaler",
        tile_process="tile_process tiled_scale upscale_tiles",
        color_fix="color_fix wavelet_reconstruction postprocess match_tones",
        enhance="enhance upscale inference process_image",
    )
    case.set(width=case.pick(2048, 2560, 3072), depth=case.count(3, 6), steps=case.pick(1, 1, 2))
    case.set(num_feat=case.pick(64, 64, 96), num_block=case.count(2, 4), strips=1)
    if case.kind in ("load-peak", "duplicate-model"):  # the weights must outweigh the work
        case.set(width=case.pick(3072, 3584, 4096), depth=case.count(5, 8))
    pixels = case.count(150_000, 600_000)
    sizes = {"pixels": pixels, "print_pixels": pixels * case.pick(4, 4, 9)}
    habits.requests(case, items=case.pick(1, 1, 2), most=(6, 56), **sizes)
    habits.autograd(case)
    habits.keeping(case, shapes=("hooks", "hooks", "results", "cat"))
    habits.loading(case)

    ids = ("activation-spike",)
    if case.has("activation-spike"):
        field = case.pick("pixels", "pixels", "items")
        where = {"color_fix": (*ids, "large-request")}
        habits.spike(case, "activation-spike", field, 4, 14, where=where)
    if case.has("large-request"):  # a poster
        habits.spike(case, "large-request", "print_pixels", 15, 45)
    if case.has("quadratic-attention"):
        case.fault("quadratic-attention", eager_attention=True)
        if case.chance(0.7):
            habits.spike(case, "quadratic-attention", "pixels", 1.5, 3, ids=ids)

    def chunk(settings, factor, failure):
        if not habits.is_share(factor) or not habits.is_at(failure, "color_fix|tile_process"):
            return None
        name = "strips" if habits.is_at(failure, "color_fix") else "pieces"
        return {name: settings[name] * int(1 / factor + 0.999)}

    habits.inputs(case, habits.by_place({"color_fix": "print_pixels", "": "pixels"}))
    case.edits["chunk"] = chunk
    case.edits["unload-other-model"] = habits.switch("takes_turns", True)
