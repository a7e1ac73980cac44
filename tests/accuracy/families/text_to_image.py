"""Makes pictures with a text encoder, a denoiser and an autoencoder."""

import history
import job
import loading
import nets
import recent
import torch
import torch.nn.functional as F
from job import cfg
from torch import nn

LATENT = 16


class Denoiser(nn.Module):
    def __init__(self):
        super().__init__()
        width = cfg.denoiser_width
        self.x_embedder, self.context = nn.Linear(4 * LATENT, width), nn.Linear(cfg.width, width)
        self.transformer_blocks = nn.ModuleList(nets.Block(width) for _ in range(cfg.tower_depth))
        self.proj_out = nn.Linear(width, 4 * LATENT)

    def forward(self, latents, text):
        x = torch.cat([self.context(text), self.x_embedder(latents)], dim=1)
        return self.proj_out(nets.through(self.transformer_blocks, x)[:, text.shape[1] :])


class UpStage(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.shrink, self.norm = nn.Conv2d(inputs, outputs, 1), nn.GroupNorm(32, outputs)
        self.conv = nn.Conv2d(outputs, outputs, 3, padding=1)

    def forward(self, x):
        x = F.interpolate(self.shrink(x), scale_factor=2.0, mode="bilinear")
        return x + self.conv(F.silu(self.norm(x)))


class PixelDecoder(nn.Module):
    def __init__(self):
        super().__init__()
        widths = [LATENT, 4 * cfg.channels, 2 * cfg.channels, cfg.channels]
        self.up_blocks = nn.Sequential(*map(UpStage, widths, widths[1:]))
        self.conv_out = nn.Conv2d(cfg.channels, 3, 3, padding=1)

    def forward(self, z):
        return self.conv_out(self.up_blocks(z))


class Autoencoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.decoder = PixelDecoder()

    def forward(self, latents):
        def tiled(z):
            return torch.cat([self.decoder(tile) for tile in z.chunk(cfg.pieces, dim=2)], dim=2)

        return torch.cat([tiled(z) for z in latents.split(1 if cfg.slices else len(latents))])


def load_parts():
    encoder = loading.restore(lambda: nets.LanguageModel(has_head=False), "text_encoder")
    return [encoder, loading.restore(Denoiser, "transformer"), loading.restore(Autoencoder, "vae")]


def paint(encoder, denoiser, vae, request):
    side = max(1, int(request.pixels**0.5 / 16))
    text, _ = encoder(nets.read_prompts(request.items, 128))
    latents = torch.randn(request.items, side * side, 4 * LATENT, device="cuda", dtype=text.dtype)
    for _ in range(cfg.denoising_steps):
        latents = latents - 0.1 * denoiser(latents, text)
    return vae(latents.reshape(-1, LATENT, 2 * side, 2 * side)).float()


with job.Session():
    parts = load_parts()
    journal = history.Journal(parts[1])
    for request in job.requests():
        if loading.is_reload_due(parts):
            parts = load_parts()
        with job.Attempt(request), job.grad_mode(request):
            pictures = paint(*parts, request)
            journal.note_result(pictures)
            recent.keep_recent(pictures)
            del pictures

# The judge's part. The program ends here.

BESIDE = ("leak", "other-process", "autograd-enabled", "duplicate-model")
KINDS = (*BESIDE, "activation-spike", "weights-too-large", "wide-weights", "healthy")


def plan(case, habits):
    habits.models(case)
    case.rename(
        Denoiser="Denoiser DiT FlowTransformer2DModel NoisePredictor MMDiT",
        Autoencoder="Autoencoder AutoencoderKL VAE LatentCodec",
        PixelDecoder="PixelDecoder Decoder VaeDecoder Upsampler",
        UpStage="UpStage UpDecoderBlock2D ResnetUp",
        load_parts="load_parts load_pipeline setup",
        paint="paint txt2img sample render",
    )
    case.set(
        width=case.pick(2048, 2560),
        depth=3,
        denoiser_width=case.pick(3072, 3584),
        channels=case.pick(64, 96, 128),
        denoising_steps=case.pick(1, 2, 3),
        slices=False,
    )
    habits.requests(case, items=case.pick(1, 1, 2), pixels=case.count(250_000, 1_000_000))
    habits.autograd(case)
    habits.keeping(case, shapes=("hooks",))
    habits.loading(case)
    if case.has("activation-spike"):
        case.set(slices=case.chance(0.4))  # then a large batch falls on the denoiser
        field = "items" if case.settings["slices"] else case.pick("pixels", "pixels", "items")
        habits.spike(
            case, "activation-spike", field, *((12, 30) if case.settings["slices"] else (3, 7))
        )
    if case.has("weights-too-large"):
        habits.larger_model(case, width=case.pick(4096, 5120), denoiser_width=case.pick(4608, 6144))
    habits.inputs(case, lambda _: "pixels")
    habits.in_pieces(case, "Autoencoder")
    case.edits["unload-other-model"] = habits.switch("takes_turns", True)
