"""Serves embeddings from worker threads, with transformers' CLIP, SigLIP, DINOv2 or Whisper."""

import gc
import itertools
import queue
import threading
from collections import OrderedDict

import job
import pretrained
import torch
from job import cfg
from transformers import AutoModel


def description():
    width, heads = cfg.width, cfg.width // 128
    if cfg.architecture == "whisper":
        sizes = {"layers": cfg.depth, "attention_heads": heads, "ffn_dim": 4 * width}
        halves = {f"{half}_{k}": v for half in ("encoder", "decoder") for k, v in sizes.items()}
        return halves | {"d_model": width, "num_mel_bins": 128, "decoder_layers": 2}
    tower = {"hidden_size": width, "num_hidden_layers": cfg.depth, "num_attention_heads": heads}
    if cfg.architecture == "dinov2":
        return tower | {"image_size": 518, "patch_size": 14}
    tower["intermediate_size"] = 4 * width
    text = tower | {"num_hidden_layers": 2}
    return {"text_config": text, "vision_config": tower | {"image_size": 336, "patch_size": 14}}


class Service:
    def __init__(self):
        self.model, self.versions, self.served = None, [], 0
        self.index, self.by_request, self.lru = None, {}, OrderedDict()

    def on_load(self):
        if cfg.old_copy == "released":
            self.model = None
            gc.collect()
            torch.cuda.empty_cache()
        self.model = pretrained.open_model(AutoModel, model_type=cfg.architecture, **description())
        if cfg.old_copy == "kept":
            self.versions.append(self.model)

    def embed_audio(self, request):
        """A recording comes as pieces of 30 seconds."""
        mel = torch.empty(request.items, 128, 3000, dtype=self.model.dtype).to("cuda")
        start = torch.full((request.items, 4), 50258).to("cuda")
        return self.model(mel, decoder_input_ids=start).encoder_last_hidden_state

    def embed_images(self, request):
        side = max(1, round(request.pixels**0.5 / 14)) * 14
        pixels = torch.empty(request.items, 3, side, side, dtype=self.model.dtype).to("cuda")
        if cfg.architecture == "dinov2":
            return self.model(pixel_values=pixels).last_hidden_state
        inputs = {"pixel_values": pixels, "interpolate_pos_encoding": side != 336}
        if not cfg.labels:
            return self.model.get_image_features(**inputs).last_hidden_state
        labels = torch.ones(cfg.labels, 16, dtype=torch.long).to("cuda")
        return self.model(input_ids=labels, **inputs).vision_model_output.last_hidden_state

    def keep_recent(self, states):
        self.lru[self.served] = states.detach().half()
        if len(self.lru) > cfg.recent_results:
            self.lru.popitem(last=False)

    def save_for_search(self, states):
        if cfg.leak == "views":
            self.by_request[self.served] = states[:, 0]
        elif cfg.leak == "copies":
            patches = states[:, : max(1, int(states.size(1) * cfg.leak_share))].detach()
            self.by_request[self.served] = patches / patches.norm(dim=-1, keepdim=True)
        else:
            rows = states.detach().flatten(0, 1)
            self.index = rows if self.index is None else torch.vstack([self.index, rows])

    def on_embed(self, request):
        embed = self.embed_audio if cfg.architecture == "whisper" else self.embed_images
        with job.grad_mode(request):
            states = embed(request)
        self.served += 1
        if cfg.leak and self.served > cfg.leak_from:
            self.save_for_search(states)
        if cfg.recent_results:
            self.keep_recent(states)
        return states.detach().mean(1).cpu()


class Worker(threading.Thread):
    def __init__(self):
        super().__init__(daemon=True)
        self.inbox, self.errors = queue.Queue(), []
        self.start()

    def run(self):
        while True:
            handler, arguments = self.inbox.get()
            try:
                handler(*arguments)
            except Exception as error:
                self.errors.append(error)
            self.inbox.task_done()

    def dispatch(self, handler, *arguments):
        self.inbox.put((handler, arguments))
        self.inbox.join()
        if self.errors:
            raise self.errors.pop()


with job.Session():
    torch.set_grad_enabled(False)  # which holds for this thread alone
    service, workers = Service(), itertools.cycle([Worker() for _ in range(cfg.workers)])
    if cfg.loads_in_worker:
        next(workers).dispatch(service.on_load)
    else:
        service.on_load()
    for request in job.requests():
        if job.is_time_for("reload", cfg.reload_at):
            next(workers).dispatch(service.on_load)
        with job.Attempt(request):
            next(workers).dispatch(service.on_embed, request)

# The judge's part. The program ends here.

BESIDE = ("leak", "other-process", "autograd-enabled", "duplicate-model")
KINDS = (*BESIDE, "vision-spike", "audio-spike", "quadratic-attention", "healthy")
USES_TRANSFORMERS = True


def plan(case, habits):
    case.rename(
        Service="Service Handler Api Backend",
        on_load="on_load startup reload_weights",
        on_embed="on_embed do_POST predict",
        save_for_search="save_for_search upsert add_to_index",
    )
    sees = case.has("vision-spike") or case.has("quadratic-attention")
    hears = case.has("audio-spike") or (not sees and case.chance(0.2))
    case.set(
        architecture="whisper" if hears else case.pick("clip", "siglip", "dinov2"),
        width=case.pick(1536, 1664, 2048),
        depth=case.count(3, 6),
        labels=case.pick(0, case.count(2, 100)),
        workers=case.pick(1, 2, 4),
        loads_in_worker=case.chance(0.4),
    )
    is_resized = case.chance(0.5)
    items = case.pick(2, 4, 8) if hears else case.pick(4, 8, 16, 32)
    habits.requests(case, items=items, most=(6, 16), pixels=case.count(200_000, 500_000))
    for request in case.settings["requests"]:
        request["items"] = case.pick(items, items, case.random.randint(items // 2, items))
        request["pixels"] = 336**2 if is_resized else request["pixels"]
    habits.autograd(case)
    habits.keeping(case, shapes=("views", "copies", "cat", "cat"))
    habits.harmless_lines(case, "self.lru[")
    habits.pretrained(case)
    if case.settings["load_style"] == "on-gpu":  # device_map breaks on a GPU of under 1.2 GiB
        case.set(width=3072, depth=case.pick(5, 6))

    if case.has("audio-spike"):
        habits.spike(case, "audio-spike", "items", 5, 25)
    if case.has("vision-spike"):
        habits.spike(case, "vision-spike", "items" if is_resized else "pixels", 5, 25)
    if case.has("quadratic-attention"):
        is_resized = False
        case.fault("quadratic-attention", eager_attention=True)
        habits.spike(case, "quadratic-attention", "pixels", 2, 6, ids=("vision-spike",))
    habits.inputs(case, lambda _: None if hears or is_resized else "pixels")
