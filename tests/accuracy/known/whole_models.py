"""Fixed programs around whole models of transformers. `cfg.program` names the one to run."""

import job
import pretrained
import torch
import torch.nn.functional as F
import training
import transformers
from job import cfg
from torch.utils.checkpoint import checkpoint
from transformers import AutoModel, AutoModelForCausalLM, AutoModelForImageTextToText

QWEN3_1_7B = {
    "model_type": "qwen3",
    "hidden_size": 2048,
    "intermediate_size": 6144,
    "num_hidden_layers": 28,
    "num_attention_heads": 16,
    "num_key_value_heads": 8,
    "tie_word_embeddings": True,
}
INTERNVL_2B = {
    "model_type": "internvl",
    "tie_word_embeddings": False,
    "text_config": {
        "model_type": "qwen2",
        "hidden_size": 1536,
        "intermediate_size": 8960,
        "num_hidden_layers": 28,
        "num_attention_heads": 12,
        "num_key_value_heads": 2,
    },
}


def llava_7b():
    return pretrained.open_model(AutoModelForImageTextToText, model_type="llava")


def text(count, length):
    return torch.full((count, length), 1000, device="cuda")


def tiles(count, side=336):
    return torch.empty(count, 3, side, side, dtype=torch.bfloat16).cuda()


def about_an_image(model, side, image_tokens):
    ids = text(1, image_tokens + 40)
    ids[:, :image_tokens] = model.config.image_token_id
    return {"input_ids": ids, "pixel_values": tiles(1, side)}


def cell_run_twice():
    notebook = {}
    for _ in range(2):
        if not cfg.keeps_first:
            notebook.clear()
            torch.cuda.empty_cache()
        notebook["model"] = llava_7b()
        with torch.no_grad():
            notebook["model"](**about_an_image(notebook["model"], 336, 576))


@torch.no_grad()
def two_models():
    reader = pretrained.open_model(AutoModelForImageTextToText, **INTERNVL_2B)
    reader(**about_an_image(reader, 448, 256))
    if cfg.adds_second:
        writer = pretrained.open_model(
            AutoModelForCausalLM, **QWEN3_1_7B | {"num_hidden_layers": 36}
        )
        writer(text(1, 100))


def optimiser():
    model = pretrained.open_model(AutoModelForImageTextToText, **INTERNVL_2B)
    optimizer, sample = training.make_optimizer(model), about_an_image(model, 448, 256)
    for _ in job.requests():
        model(**sample, labels=sample["input_ids"], use_cache=False).loss.backward()
        optimizer.step()
        optimizer.zero_grad()


def loss_upcast():
    model = pretrained.open_model(AutoModelForCausalLM, **QWEN3_1_7B, vocab_size=248320)
    optimizer = training.make_optimizer(model)
    model.gradient_checkpointing_enable()

    def loss_of(hidden, labels):
        return F.cross_entropy(model.lm_head(hidden).float(), labels)

    for batch in job.requests():
        ids = text(batch.items, batch.tokens)
        if cfg.pieces == 1:
            loss = model(ids, labels=ids, use_cache=False).loss
        else:
            hidden = model.model(ids, use_cache=False).last_hidden_state[0]
            pairs = zip(hidden.chunk(cfg.pieces), ids[0].chunk(cfg.pieces))
            loss = sum(checkpoint(loss_of, *pair, use_reentrant=False) for pair in pairs)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()


@torch.no_grad()
def unused_cache():
    model = pretrained.open_model(AutoModel, **QWEN3_1_7B)
    for batch in job.requests():
        model(text(batch.items, batch.tokens), use_cache=cfg.use_cache).last_hidden_state[
            :, -1
        ].cpu()


def encode_tiles():
    model = llava_7b()
    for batch in job.requests():
        with job.grad_mode(batch):
            model.get_image_features(tiles(batch.items))


@torch.no_grad()
def one_answer():
    model = llava_7b()
    model(**about_an_image(model, 336, 576))


@torch.no_grad()
def keep_hidden_states():
    model, kept = llava_7b(), []
    for batch in job.requests():
        output = model.model.vision_tower(tiles(batch.items), output_hidden_states=True)
        kept.append(output.hidden_states if cfg.leak else None)
        del output


def bare_layers():
    config = transformers.LlamaConfig()
    layer = transformers.models.llama.modeling_llama.LlamaDecoderLayer
    with torch.device("cuda"):
        return torch.nn.ModuleList(layer(config, index) for index in range(cfg.layers))


@torch.no_grad()
def mlp_like_logits():
    shape = {"vocab_size": 32000, "intermediate_size": 32000, "num_hidden_layers": 4}
    model = pretrained.open_model(AutoModelForCausalLM, model_type="llama", **shape)
    for batch in job.requests():
        model(text(batch.items, batch.tokens), logits_to_keep=1, use_cache=False)


def qwen3(**changes):
    return pretrained.open_model(AutoModelForCausalLM, **QWEN3_1_7B | changes)


@torch.no_grad()
def two_of_one_class():
    first = qwen3()
    first(text(1, 100))
    return cfg.adds_second and qwen3(hidden_size=2560)


def widen():
    model = qwen3()
    return model.float() if cfg.widens else model


@torch.no_grad()
def converse():
    model, cache = qwen3(), None
    for request in job.requests():
        cache = cache if cfg.remembers else None
        cache = model(
            text(1, request.tokens), past_key_values=cache, logits_to_keep=1
        ).past_key_values


@torch.no_grad()
def static_cache():
    model = qwen3()
    cache = transformers.StaticCache(config=model.config, max_cache_len=cfg.context)
    model(text(4, 64), past_key_values=cache)


@torch.no_grad()
def every_layers_output():
    model = qwen3().model
    for request in job.requests():
        model(text(request.items, 2048), use_cache=False, output_hidden_states=cfg.keeps_states)


def train_in_eval_mode():
    model = qwen3().model.requires_grad_(False)
    optimizer = torch.optim.SGD(model.layers[0].requires_grad_().parameters())
    for request in job.requests():
        model(text(request.items, 512), use_cache=False).last_hidden_state.sum().backward()
        optimizer.step()


@torch.no_grad()
def every_layers_matrix():
    model = qwen3().model
    model(text(1, 3000), use_cache=False, output_attentions=cfg.keeps_matrices)


@torch.no_grad()
def segment_at_points():
    with torch.device("cuda"):
        model = transformers.SamModel(transformers.SamConfig())
    for request in job.requests():
        model(tiles(1, 1024).float(), input_points=torch.empty(1, request.points, 1, 2).cuda())


def learn_a_preference():
    policy, reference = (qwen3(num_hidden_layers=8).model for _ in range(2))
    optimizer = torch.optim.SGD(policy.train().parameters())

    def margin(model):
        good, bad = (model(ids, use_cache=False)[0].sum() for ids in text(4, 2048).chunk(2))
        return good - bad

    ours = margin(policy)
    with torch.set_grad_enabled(cfg.reference_records):
        theirs = margin(reference)
    (ours - theirs.detach()).backward()
    optimizer.step()


with job.Session():
    globals()[cfg.program]()
