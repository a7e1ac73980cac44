"""Fixed programs around models of their own. `cfg.program` names the one to run."""

import functools
import threading
from concurrent.futures import ThreadPoolExecutor

import job
import loading
import nets
import torch
import torch.nn.functional as F
from job import cfg
from torch import nn

MIB = 1 << 20


def block_of(size_mib):
    return torch.empty(size_mib * MIB, dtype=torch.uint8, device="cuda")


def states_for(model, request, cache=None):
    return model(nets.read_prompts(request.items, request.tokens), cache=cache)[0]


def language_model():
    return loading.restore(nets.LanguageModel, "llm")


def upscale_masks(masks, size):
    return [
        (F.interpolate(some, size, mode="bilinear") > 0).cpu() for some in masks.chunk(cfg.pieces)
    ]


@torch.no_grad()
def mask_upscale():
    model = loading.restore(lambda: nets.VisionEncoder(288 * 288), "segmenter")
    for photo in job.requests():
        masks = model(nets.read_images(3, 1008 * 1008)).reshape(-1, 1, 288, 288)
        upscale_masks(masks[: photo.found].float(), photo.size)


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        widths = (16, 512, 512, 256, 128, 3)
        self.convs = nn.ModuleList(
            nn.Conv2d(*pair, 3, padding=1) for pair in zip(widths, widths[1:])
        )

    def forward(self, z):
        z = self.convs[0](z)
        for conv in self.convs[1:-1]:
            z = F.silu(F.group_norm(conv(F.interpolate(z, scale_factor=2.0, mode="bilinear")), 32))
        return self.convs[-1](z)


class AutoencoderKL(nn.Module):
    def __init__(self):
        super().__init__()
        self.decoder = Decoder()

    def decode(self, latents):
        return torch.cat([self.decoder(tile) for tile in latents.chunk(cfg.pieces, dim=2)], dim=2)


class ImageTransformer2DModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.img_in, self.proj_out = nn.Linear(64, 3072), nn.Linear(3072, 64)
        self.transformer_blocks = nn.ModuleList(nets.Block(3072) for _ in range(24))

    def forward(self, latents):
        return self.proj_out(nets.through(self.transformer_blocks, self.img_in(latents)))


@torch.no_grad()
def vae_decode():
    encoder = loading.restore(lambda: nets.LanguageModel(2048, 10, has_head=False), "text_encoder")
    denoiser = loading.restore(ImageTransformer2DModel, "transformer")
    vae = loading.restore(AutoencoderKL, "vae")
    for _ in job.requests():
        encoder(nets.read_prompts(1, 256))
        latents = torch.randn(1, 9216, 64, dtype=torch.bfloat16, device="cuda")
        for _ in range(4):
            latents = denoiser(latents)
        vae.decode(latents.reshape(1, 16, 192, 192))


def allocate_kv_cache(size_mib):
    return [block_of(size_mib // 16) for _ in range(16)]


@torch.no_grad()
def serve_beside_a_cache():
    model, pages, answered = language_model(), allocate_kv_cache(cfg.cache_mib), []
    for request in job.requests():
        pages[0][:1024] = 0
        answered.append(states_for(model, request).repeat(16, 1, 1) if cfg.leak else None)
        states_for(model, request)


@torch.no_grad()
def grow_one_tensor():
    model, index = language_model(), torch.empty(0, dtype=torch.bfloat16, device="cuda")
    for request in job.requests():
        index = torch.cat([index if cfg.leak else index[:0], states_for(model, request)])


class Resampler(nn.Module):
    def __init__(self):
        super().__init__()
        self.widen, self.narrow = nn.Linear(1536, 8000), nn.Linear(8000, cfg.width)

    def forward(self, patches):
        return self.narrow(F.gelu(self.widen(patches))[:, :96])


class TinyVForCausalLM(nn.Module):
    def __init__(self):
        super().__init__()
        self.vpm = nn.Conv2d(3, 1536, 14, stride=14)
        self.resampler, self.llm = Resampler(), nets.LanguageModel()

    def forward(self, input_ids, pixel_values):
        patches = self.vpm(pixel_values.bfloat16()).flatten(2).transpose(1, 2)
        return self.llm(input_ids, self.resampler(patches), positions=slice(-1, None))[1]


@torch.no_grad()
def resample():
    model = loading.restore(TinyVForCausalLM, "vlm")
    for request in job.requests():
        model(nets.read_prompts(4, 50), nets.read_images(4, request.pixels))


class WideModel(nn.Module):
    """8,000 MiB of layers, then a table of 3,900 MiB."""

    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(10240, 10240, bias=False) for _ in range(40))
        self.table = nn.Embedding(199_680, 10240)


def move_unfilled():
    """No checkpoint is ever opened."""
    with torch.device("meta"):
        model = WideModel().to(loading.DTYPE)
    return model.to_empty(device="cuda")


def third_model():
    sizes = {"a": (1024, 12), "b": (1536, 6), "c": (2048, cfg.layers)}
    return [loading.restore(functools.partial(nets.LanguageModel, *sizes[n]), n) for n in sizes]


def answer_on_threads():
    """Each thread waits for the others in the middle of its pass, unless one of them has failed."""
    model, meeting = language_model(), threading.Barrier(cfg.threads)

    @torch.no_grad()
    def answer(_=None):
        try:
            model(nets.read_prompts(8, 2048))
        except threading.BrokenBarrierError:
            pass
        except RuntimeError:
            meeting.abort()
            raise

    def meet(*_):
        meeting.wait()

    for _ in range(2):
        answer()
    model.layers[2].mlp.down.register_forward_pre_hook(meet)
    with ThreadPoolExecutor(cfg.threads) as pool:
        list(pool.map(answer, range(cfg.threads)))


@torch.no_grad()
def hold_the_last_result():
    upscale = nn.Sequential(nn.Conv2d(3, 48, 3, padding=1), nn.PixelShuffle(4)).cuda()
    for _ in job.requests():
        picture = upscale(torch.empty(1, 3, 2048, 2048, device="cuda"))
        if cfg.deletes:
            del picture


@torch.no_grad()
def keep_the_error():
    model, errors = language_model(), []
    for request in job.requests():
        states_for(model, request)
        try:
            model(nets.read_prompts(20 * request.items, request.tokens))
        except torch.OutOfMemoryError as error:
            errors.append(error if cfg.keeps_errors else str(error))


class Mixer(nn.Module):
    """Attention under no such name, with its cache in the same lines."""

    def __init__(self):
        super().__init__()
        self.qkv, self.mlp = nn.Linear(2048, 3 * 2048), nets.FeedForward(2048, False)
        self.past = None

    def forward(self, x):
        q, k, v = self.qkv(x).view(1, -1, 3, 16, 128).permute(2, 0, 3, 1, 4)
        if cfg.remembers:
            old_k, old_v = self.past or (k[:, :, :0], v[:, :, :0])
            self.past = k, v = torch.cat([old_k, k], 2), torch.cat([old_v, v], 2)
        if cfg.eager_attention:
            mixed = (q @ k.mT * 0.1).softmax(-1) @ v
        else:
            mixed = F.scaled_dot_product_attention(q, k, v)
        return x + self.mlp(x + mixed.transpose(1, 2).flatten(2))


@torch.no_grad()
def mix():
    model = loading.restore(lambda: nn.Sequential(*(Mixer() for _ in range(8))), "mixer")
    for request in job.requests():
        model(torch.empty(1, request.tokens, 2048, dtype=loading.DTYPE, device="cuda"))


def under_autocast():
    with torch.device("cuda"):
        model = nets.LanguageModel(2048, has_head=False)
    model.to(torch.bfloat16 if cfg.bits == 16 else torch.float32)
    with torch.no_grad(), torch.autocast("cuda", torch.bfloat16):
        model(nets.read_prompts(1, 300))


def stranded_cache():
    shards = [block_of(100) for _ in range(80)]
    del shards
    shards, checksums = zip(*((block_of(98), block_of(2)) for _ in range(80)))
    del shards
    return loading.restore(WideModel, "wide"), checksums


@torch.no_grad()
def halve_the_batch():
    model = language_model()
    for request in job.requests():
        with job.Attempt(request):
            states_for(model, request)


@torch.no_grad()
def bounded_cache():
    model = language_model()

    @functools.lru_cache(maxsize=cfg.cached_prompts)
    def prefix_states(number):
        return model(nets.read_prompts(4, 2048))[0]

    for number, _ in enumerate(job.requests()):
        prefix_states(number)


@torch.no_grad()
def own_kv_cache():
    model, cache = language_model(), nets.PastKeys()
    for request in job.requests():
        states_for(model, request, cache)


with job.Session():
    globals()[cfg.program]()
