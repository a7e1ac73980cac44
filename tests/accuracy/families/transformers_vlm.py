"""Describes pictures with a vision-language model of transformers."""

import history
import job
import loading
import pretrained
import recent
import torch
from job import cfg
from transformers import AutoModelForImageTextToText, BatchFeature

IMAGE, START, END, WORD = 31000, 31001, 31002, 1000


def describe_model():
    text = {
        "hidden_size": cfg.width,
        "intermediate_size": 3 * cfg.width,
        "num_hidden_layers": cfg.depth,
        "num_attention_heads": cfg.width // 128,
        "num_key_value_heads": cfg.width // 128,
        "vocab_size": cfg.vocabulary,
        "eos_token_id": 2,
        "bos_token_id": 1,
    }
    tower = {"hidden_size": 1536, "intermediate_size": 6144}
    if cfg.architecture == "qwen2_5_vl":
        text["rope_parameters"] = {"rope_type": "default", "mrope_section": [16, 24, 24]}
        tower |= {"depth": cfg.depth, "num_heads": 16, "out_hidden_size": cfg.width}
        tower |= {"fullatt_block_indexes": list(range(cfg.depth))}
        more = {"image_token_id": IMAGE, "vision_start_token_id": START, "vision_end_token_id": END}
    else:
        text["model_type"] = "llama" if cfg.architecture == "llava" else "qwen2"
        tower |= {"num_hidden_layers": cfg.depth, "num_attention_heads": 16, "patch_size": 14}
        tower |= {"image_size": 336 if cfg.architecture == "llava" else 448}
        more = {"image_token_index" if cfg.architecture == "llava" else "image_token_id": IMAGE}
    return {"model_type": cfg.architecture, "text_config": text, "vision_config": tower, **more}


def load():
    return pretrained.open_model(AutoModelForImageTextToText, **describe_model())


def make_inputs(request):
    """As the model's processor would."""
    if cfg.architecture == "qwen2_5_vl":
        side = 2 * max(1, int(request.pixels**0.5 / 28))
        image_tokens, grid = side * side // 4, torch.tensor([[1, side, side]] * request.items)
        pixels = torch.empty(request.items * side * side, 1176, dtype=torch.bfloat16)
        inputs = {"pixel_values": pixels, "image_grid_thw": grid}
    else:
        side, image_tokens = (336, 576) if cfg.architecture == "llava" else (448, 256)
        inputs = {"pixel_values": torch.empty(request.items, 3, side, side, dtype=loading.DTYPE)}
    ids = torch.tensor([START, *[IMAGE] * image_tokens, END, *[WORD] * request.tokens])
    inputs["input_ids"] = ids.repeat(request.items, 1)
    if "image_grid_thw" in inputs:
        inputs["mm_token_type_ids"] = (inputs["input_ids"] == IMAGE).int()
    return BatchFeature(inputs).to("cuda")


def caption(model, request):
    if cfg.generates:
        output = model.generate(
            **make_inputs(request), max_new_tokens=2, return_dict_in_generate=True
        )
    else:
        with job.grad_mode(request):
            output = model(**make_inputs(request), logits_to_keep=0 if cfg.all_logits else 1)
    return torch.stack([layer.keys.cuda(0) for layer in output.past_key_values.layers])


with job.Session():
    models = [load()]
    journal = history.Journal(models[0].model.language_model)
    for request in job.requests():
        if loading.is_reload_due(models):
            models = [load()]
        with job.Attempt(request):
            keys = caption(models[0], request)
            journal.note_result(keys)
            recent.keep_recent(keys)
            del keys

# The judge's part. The program ends here.

BESIDE = ("other-process", "duplicate-model")
KINDS = (
    *BESIDE,
    *("vision-spike", "quadratic-attention", "logits-spike", "autograd-enabled", "leak"),
    *("weights-too-large", "healthy"),
)
USES_TRANSFORMERS = True
SHARE = 0.4


def plan(case, habits):
    is_qwen = case.has("quadratic-attention") or case.chance(0.4)
    case.set(
        architecture="qwen2_5_vl" if is_qwen else case.pick("llava", "internvl"),
        width=case.pick(2048, 3072, 4096),
        depth=case.pick(3, 4),
        vocabulary=case.pick(32064, 151936),
        generates=case.kind not in ("logits-spike", "autograd-enabled", "leak")
        and case.chance(0.6),
        all_logits=False,
    )
    sizes = {"pixels": case.count(400_000, 1_200_000), "tokens": case.count(20, 400)}
    habits.requests(case, items=case.pick(1, 2, 4), most=(4, 16), **sizes)
    habits.autograd(case)
    habits.keeping(case, shapes=("hooks", "results"))
    habits.pretrained(case)

    # An image becomes tokens, so the language model can be where it runs short.
    naming = {
        "ids": ("vision-spike",),
        "where": {"Llama|Qwen2Model|TextModel": habits.EITHER_TOWER},
    }
    if case.has("vision-spike"):
        habits.spike(case, "vision-spike", "pixels" if is_qwen else "items", 6, 20, **naming)
    if case.has("quadratic-attention"):
        case.fault("quadratic-attention", eager_attention=True)
        habits.spike(case, "quadratic-attention", "pixels", 2, 4, **naming)
    if case.has("logits-spike"):
        case.set(vocabulary=151936)
        case.fault("logits-spike", all_logits=True)
    if case.has("weights-too-large"):
        habits.larger_model(case)
    habits.inputs(case, lambda _: "pixels" if is_qwen else None)
    case.edits["last-logits"] = habits.switch("all_logits", False)
