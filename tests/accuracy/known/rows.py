"""Fixed programs that are easy to get wrong: the GPU, the faults, and where each one fails."""

import dataclasses
from pathlib import Path

from tests.accuracy import cases, habits

HERE = Path(__file__).parent
_SHAPES = {"width": 4096, "depth": 8, "groups": 1, "vocabulary": 32000, "mlp_ratio": 4}
_SHAPES |= {"gated": False, "tower_width": 1536, "tower_depth": 12}
_TRAINING = {"adapters": True, "adam": {}, "trained_share": 1, "state_share": 1}


@dataclasses.dataclass
class Row:
    """`faults` maps a name to its settings. The first is the one cause."""

    program: str
    gpu_mib: int
    place: str = ""  # a pattern for where it fails; a healthy one has none
    sound: dict = dataclasses.field(default_factory=dict)
    faults: dict = dataclasses.field(default_factory=dict)

    def case(self, name):
        sources = {path.stem: path.read_text() for path in HERE.glob("*_models.py")}
        (stem,) = (stem for stem, text in sources.items() if f"def {self.program}(" in text)
        source, is_whole = sources[stem], stem == "whole_models"
        family = cases.Family("known", source, lambda *_: None, uses_transformers=is_whole)
        case = cases.Case(name, cases.HEALTHY, family)
        case.script, case.settings = "app.py", habits.DEFAULTS | _SHAPES | _TRAINING | self.sound
        case.set(program=self.program, gpu_mib=self.gpu_mib)
        case.faults = [
            cases.Fault(kind, (kind,), settings, {}, {}, -1)
            for kind, settings in self.faults.items()
        ]
        case.edits["scale-batch"] = habits.scale_batch
        case.edits["no-kv-cache"] = habits.switch("use_cache", False)
        case.edits["release-holder"] = habits.switch("deletes", True)
        case.edits["scale-weights"] = habits.scale_weights
        habits.in_pieces(case, "")
        return case


def each(field, *values, items=1, **fields):
    return {"requests": [{"items": items, **fields, field: value} for value in values]}


_PHOTOS = [(22, (810, 1080)), (9, (1080, 1920)), (157, (6000, 12000))]
_MASKS = {"requests": [{"items": 1, "found": found, "size": size} for found, size in _PHOTOS]}

ROWS = {
    "cell_run_twice": Row(
        "cell_run_twice",
        23028,
        "from_pretrained",
        {"keeps_first": False},
        {"duplicate-model": {"keeps_first": True}},
    ),
    "two_models": Row(
        "two_models",
        8192,
        "from_pretrained",
        {"adds_second": False},
        {"weights-too-large": {"adds_second": True}},
    ),
    "optimiser": Row(
        "optimiser", 15360, "AdamW", each("items", 1, 1), {"training-state": {"adapters": False}}
    ),
    "loss_upcast": Row(
        "loss_upcast",
        23028,
        "ForCausalLMLoss|backward",
        each("tokens", 608, 1184, 608, 9248) | {"pieces": 18},
        {"logits-spike": {"pieces": 1}},
    ),
    "unused_cache": Row(
        "unused_cache",
        15360,
        "Qwen3DecoderLayer",
        each("tokens", 356, 556, 3856, items=32) | {"use_cache": False},
        {"unused-kv-cache": {"use_cache": True}},
    ),
    "mask_upscale": Row(
        "mask_upscale",
        23028,
        "upscale_masks",
        _MASKS | {"pieces": 26},
        {"large-request": {"pieces": 1}},
    ),
    "vae_decode": Row(
        "vae_decode",
        8192,
        "AutoencoderKL",
        each("items", 1) | {"pieces": 8},
        {"activation-spike": {"pieces": 1}},
    ),
    "many_tiles": Row(
        "encode_tiles",
        23028,
        "CLIPAttention",
        each("items", 8) | {"eager_attention": True},
        {"vision-spike": each("items", 400)},
    ),
    "tiles_with_autograd": Row(
        "encode_tiles",
        23028,
        "CLIPEncoderLayer",
        each("items", 128),
        {"autograd-enabled": each("items", 128, grad=True)},
    ),
    "unseen_neighbour": Row(
        "one_answer",
        15360,
        "from_pretrained",
        {"tracer_env": {"VLMTRACE_NVML": "0"}},
        {"other-process": {"neighbour_mib": 4000}},
    ),
    "leak_then_image": Row(
        "keep_hidden_states",
        23028,
        "CLIPEncoderLayer",
        each("items", *[8] * 11),
        {"vision-spike": each("items", *[8] * 10, 400), "leak": {"leak": "hidden states"}},
    ),
    "leak_in_headroom": Row(
        "serve_beside_a_cache",
        81920,
        "serve_beside_a_cache",
        each("tokens", *[2048] * 16) | {"cache_mib": 74_752},
        {"leak": {"leak": "answers"}},
    ),
    "leak_by_cat": Row(
        "grow_one_tensor",
        6000,
        "torch.cat",
        each("tokens", *[2048] * 30, items=4),
        {"leak": {"leak": "index"}},
    ),
    "bare_layers": Row(
        "bare_layers",
        16384,
        "LlamaDecoderLayer",
        {"layers": 12},
        {"weights-too-large": {"layers": 24}},
    ),
    "resampler": Row(
        "resample",
        8192,
        "Resampler",
        each("pixels", 200_000, 200_000, 200_000),
        {"vision-spike": each("pixels", 200_000, 200_000, 9_000_000)},
    ),
    "mlp_like_logits": Row(
        "mlp_like_logits",
        8192,
        "LlamaMLP",
        each("tokens", 1200, 1500, 1200),
        {"prefill-spike": each("tokens", 1200, 1500, 30_000)},
    ),
    "stranded_cache": Row(
        "stranded_cache",
        20000,
        "restore",
        {"env": habits.EXPANDABLE},
        {"fragmentation": {"env": {}}},
    ),
    "unfilled_model": Row("move_unfilled", 16000, "to_empty", {}, {"wide-weights": {"bits": 32}}),
    "third_model": Row(
        "third_model", 3000, "restore", {"layers": 4}, {"weights-too-large": {"layers": 24}}
    ),
    "two_towers": Row(
        "two_towers",
        6000,
        "states",
        each("tokens", 256, 256, 256, items=4),
        {"activation-spike": each("tokens", 256, 256, 4096, items=4)},
    ),
    "triplets": Row(
        "triplets",
        6000,
        "triplets states",
        each("tokens", 256, 256, 256, items=4),
        {"activation-spike": each("tokens", 256, 256, 900, items=4)},
    ),
    "two_views": Row(
        "two_views", 6000, "two_views", each("items", 2), {"activation-spike": each("items", 12)}
    ),
    "reference_model": Row(
        "learn_a_preference",
        11000,
        "margin",
        {"reference_records": False},
        {"autograd-enabled": {"reference_records": True}},
    ),
    "autocast": Row("under_autocast", 2400, "Block", {}, {"wide-weights": {"bits": 32}}),
    "kept_matrices": Row(
        "every_layers_matrix",
        9000,
        "eager_attention",
        {"eager_attention": True, "keeps_matrices": False},
        {"quadratic-attention": {"keeps_matrices": True}},
    ),
    "kept_error": Row(
        "keep_the_error",
        7000,
        "states_for",
        each("tokens", 2048, 2048, items=4) | {"keeps_errors": False},
        {"leak": {"keeps_errors": True}},
    ),
    "samples": Row(
        "keep_samples",
        5000,
        "keep_samples",
        each("tokens", *[2048] * 14) | {"leak": None},
        {"leak": {"leak": "samples"}},
    ),
    "inline_cache": Row(
        "mix",
        3000,
        "Mixer",
        each("tokens", *[1024] * 40) | {"remembers": False},
        {"context-too-long": {"remembers": True}},
    ),
    "inline_matrix": Row(
        "mix",
        6000,
        "softmax",
        each("tokens", 2000, 2000, 16000) | {"remembers": False},
        {"quadratic-attention": {"eager_attention": True}},
    ),
    "mask_decoder": Row(
        "segment_at_points",
        8192,
        "SamMaskDecoder",
        each("points", 1, 4, 4),
        {"activation-spike": each("points", 1, 4, 1024)},
    ),
    "teacher": Row(
        "learn_from_a_teacher",
        7000,
        "states",
        each("tokens", 2048, 2048, items=3) | {"teacher_records": False},
        {"autograd-enabled": {"teacher_records": True}},
    ),
    "reference_cache": Row(
        "hold_a_reference_cache",
        3900,
        "hold_a_reference_cache",
        each("tokens", 2048, items=8) | {"use_cache": False, "checkpointing": True},
        {"unused-kv-cache": {"use_cache": True}},
    ),
    "unfrozen_base": Row(
        "tune_the_last_layer",
        1900,
        "backward",
        each("tokens", 128, 128) | {"freezes_the_rest": True},
        {"training-state": {"freezes_the_rest": False}},
    ),
    "second_stage": Row(
        "unfreeze",
        1900,
        "backward",
        each("tokens", *[128] * 4) | {"unfreezes": False},
        {"training-state": {"unfreezes": True}},
    ),
    "resumed": Row(
        "resume",
        2700,
        "backward",
        each("tokens", 128, 128) | {"read_onto": "cpu"},
        {"duplicate-model": {"read_onto": "cuda"}},
    ),
    "predictions": Row(
        "evaluation_loop",
        5400,
        "evaluation_loop",
        each("tokens", *[2048] * 8),
        {"leak": {"leak": "logits"}},
    ),
    "longer_batch": Row(
        "longer_batch",
        4200,
        "backward",
        each("tokens", 1024, 1024, 1024),
        {"logits-spike": each("tokens", 1024, 1024, 8192)},
    ),
    "two_of_one_class": Row(
        "two_of_one_class",
        6000,
        "from_pretrained",
        {"adds_second": False},
        {"weights-too-large": {"adds_second": True}},
    ),
    "widened": Row("widen", 6000, "float", {"widens": False}, {"wide-weights": {"widens": True}}),
    "conversation": Row(
        "converse",
        5000,
        "Qwen3DecoderLayer",
        each("tokens", *[500] * 30) | {"remembers": False},
        {"context-too-long": {"remembers": True}},
    ),
    "static_cache": Row(
        "static_cache", 6000, "Static", {"context": 1024}, {"context-too-long": {"context": 32768}}
    ),
    "hidden_states": Row(
        "every_layers_output",
        5800,
        "Qwen3DecoderLayer",
        each("items", 16) | {"keeps_states": False},
        {"prefill-spike": {"keeps_states": True}},
    ),
    "eval_mode": Row(
        "train_in_eval_mode",
        8000,
        "Qwen3DecoderLayer",
        each("items", 1),
        {"activation-spike": each("items", 16)},
    ),
    "threads": Row(
        "answer_on_threads", 7000, "answer", {"threads": 1}, {"prefill-spike": {"threads": 6}}
    ),
    "last_result": Row(
        "hold_the_last_result",
        2300,
        "hold_the_last_result",
        each("items", 1, 1, 1) | {"deletes": True},
        {"activation-spike": {"deletes": False}},
    ),
    "halved_batch": Row(
        "halve_the_batch",
        6000,
        sound=each("tokens", 2048, 2048, items=64) | {"halves": True, "ending": "terminate"},
    ),
    "bounded_cache": Row(
        "bounded_cache", 6000, sound=each("items", *[1] * 24) | {"cached_prompts": 8}
    ),
    "filling_cache": Row(
        "bounded_cache",
        6000,
        sound=each("items", *[1] * 16) | {"cached_prompts": 20, "ending": "lives-on"},
    ),
    "sound_training": Row("longer_batch", 5000, sound=each("tokens", 8192)),
    "same_step_again": Row(
        "longer_batch",
        5000,
        "backward",
        each("tokens", 8192, 8192) | {"env": habits.EXPANDABLE},
        {"fragmentation": {"env": {}}},
    ),
    "own_kv_cache": Row("own_kv_cache", 6000, sound=each("tokens", 1024, *[64] * 24, items=2)),
}
