"""What many families draw alike: shapes, requests, the common faults, and the edits that fix them.

Each function takes a Case. An edit takes the settings, the fix's factor and the failure, and gives
the settings that change, or None if the program has no such thing or would lose its purpose.
"""

import math
import re

EXPANDABLE = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}
IN_HEAD = r"\|.*(lm_head|logits|cross_entropy)"
EITHER_TOWER = ("vision-spike", "prefill-spike")
SMALLEST_INPUT_SHARE = 1 / 8  # of an ordinary item: with less, the answer is of no use

DEFAULTS = {
    # The surroundings.
    "gpu_mib": 0,
    "gpus": 1,
    "env": {},
    "tracer_env": {},
    "args": [],
    "neighbour_mib": 0,
    "neighbour_step": None,
    "limit_mib": 0,
    # parts/job.py
    "requests": [],
    "most_items": 0,
    "pause_at": None,  # the GPU is made large enough to reach this step
    "refused": None,
    "halves": False,
    "tidies_after_failure": True,
    "empties_cache": False,
    "guard": "no_grad",
    "ending": "uncaught",
    "status": 0,
    # The other parts.
    "eager_attention": False,
    "checkpointing": False,
    "bits": 16,
    "resident_share": 1,
    "split": [1],
    "takes_turns": False,
    "load_style": "on-gpu",
    "load_peak": None,
    "reload_at": None,
    "old_copy": "released",
    "leak": None,
    "recent_results": 0,
    "pieces": 1,
}


def is_share(factor):
    return factor is not None and 0 < factor < 1


def is_at(failure, place):
    return bool(re.search(place, failure["place"]))


def by_place(fields):
    """A `field_of` for inputs(): the field of the first pattern that the failure is at."""
    return lambda failure: next(field for place, field in fields.items() if is_at(failure, place))


def switch(name, value):
    """An edit that applies if the setting has another value."""
    return lambda settings, *_: {name: value} if settings[name] != value else None


def models(case):
    """The shapes and names of parts/nets.py."""
    case.set(
        width=case.pick(2048, 2560, 3072, 3584, 4096, 5120),
        depth=case.count(3, 8),
        groups=case.pick(1, 4, 4),
        vocabulary=case.pick(32000, 32064, 50304, 65536, 128256, 151936),
        mlp_ratio=case.pick(2.75, 3.5, 4, 4),
        gated=case.chance(0.7),
        tower_width=case.pick(1536, 1664, 1792),
        tower_depth=case.count(3, 6),
    )
    case.names_tell = case.chance(0.8)
    case.rename(
        Block="Block Layer TransformerBlock ResidualUnit SandwichLayer",
        Attention="Attention SelfAttention MHA Attn MultiHead",
        FeedForward="FeedForward MLP Mlp FFN",
        PastKeys="PastKeys KVCache Memory GrowingCache",
        through="through run_layers apply_blocks",
        read_images="read_images load_batch preprocess to_tensor",
        read_prompts="read_prompts tokenize encode_text collate",
        restore="restore load_model from_checkpoint build get_model",
    )
    if case.names_tell:
        case.rename(
            LanguageModel="LanguageModel TextDecoder CausalLM GPT TinyLlamaForCausalLM ChatLM LLM",
            VisionEncoder="VisionEncoder ImageEncoder ViT VisualBackbone SiglipTower ImageTower",
        )
    else:
        case.rename(LanguageModel="Core Brain Net", VisionEncoder="Backbone Trunk Eye")
    case.edits["efficient-attention"] = switch("eager_attention", False)


def spike_ids(case, name):
    """Where no name says what a model is for, its class is all that a report can name."""
    return (name,) if case.names_tell else (name, "activation-spike")


def requests(case, items=1, most=(8, 28), **sizes):
    """Ordinary requests: all alike, or each size up to a quarter smaller.

    `most` is how many a short run and a long one may have.
    """
    is_long = case.has("leak") or (case.kind == "healthy" and case.chance(0.3))
    count = case.count(most[1] * 0.7, most[1]) if is_long else case.count(2, most[0])
    least = case.pick(1, 0.75)
    case.ordinary = sizes
    made = [
        {name: max(1, int(size * case.random.uniform(least, 1))) for name, size in sizes.items()}
        for _ in range(count)
    ]
    case.set(requests=[{"items": items, **fields} for fields in made])
    case.edits["scale-batch"] = scale_batch


def scale_batch(settings, factor, failure):
    items = int(failure["items"] * factor) if is_share(factor) else 0
    return {"most_items": items} if items else None


def inputs(case, field_of):
    """`field_of(failure)` names the size that a fix for smaller inputs would cap."""

    def scale(settings, factor, failure):
        field = field_of(failure)
        if not field or not is_share(factor) or failure["step"] < 0:
            return None
        cap = int(settings["requests"][failure["step"]][field] * factor)
        if cap < case.ordinary[field] * SMALLEST_INPUT_SHARE:
            return None
        return {"requests": [one | {field: min(one[field], cap)} for one in settings["requests"]]}

    case.edits["scale-input"] = scale


def spike(case, kind, field, low, high, **naming):
    """Makes one request larger, or all from one on, or each larger than the last."""
    ordinary = case.settings["requests"]
    ratio = 1 + (case.between(low, high) - 1) * case.strength(kind)
    first = case.random.randrange(len(ordinary))
    pattern = case.pick("one", "one", "rest", "ramp")
    steps = range(first, first + 1 if pattern == "one" else min(first + 4, len(ordinary)))
    changes = {}
    for number, step in enumerate(steps, 1):
        growth = ratio ** (number / len(steps)) if pattern == "ramp" else ratio
        changes[step] = {field: round(ordinary[step][field] * growth)}
    return case.fault(kind, requests=changes, begins=first, **naming)


def autograd(case):
    """With every parameter frozen, leaving out no_grad does no harm."""
    steps = len(case.settings["requests"])
    case.set(guard=case.pick("no_grad", "inference_mode"))
    if case.has("autograd-enabled"):
        first = case.pick(0, 0, case.random.randrange(steps))
        changes = {step: {"grad": True} for step in range(first, steps)}
        case.set(guard="no_grad")
        case.fault("autograd-enabled", requests=changes, begins=first)
    elif case.chance(0.15):
        case.set(guard="frozen")
    case.edits["inference-mode"] = stop_recording


def stop_recording(settings, *_):
    if not any(request.get("grad") for request in settings["requests"]):
        return None
    return {"requests": [request | {"grad": False} for request in settings["requests"]]}


def keeping(case, shapes=("results", "some", "views", "copies", "pieces", "cat", "hooks")):
    """A leak, through parts/history.py; and a bounded cache, through parts/recent.py."""
    case.rename(
        Journal="Journal Recorder Metrics Tracker Collector SessionLog",
        note_result="note_result log_step track record_output collect",
        keep_recent="keep_recent remember cache_put memoise",
    )
    case.set(leak_from=0, leak_stride=case.pick(1, 2), leak_share=1)
    if case.has("leak"):
        share, first = case.strength("leak"), case.pick(0, 0, case.count(1, 4))
        shape = case.pick(*shapes) if share == 1 else "copies"
        case.fault("leak", leak=shape, leak_from=first, leak_share=share, begins=first)
        if case.kind == "leak":  # one or two results kept are not yet a leak
            case.set(pause_at=first + (7 if shape == "some" else 4))
    if case.kind == "healthy" and case.chance(0.5):
        case.set(recent_results=case.count(2, 40))
    elif case.chance(0.2):
        case.set(recent_results=case.pick(1, 2, 3))
    case.harmless = ("recent.py", case.names["keep_recent"])
    case.edits["release-holder"] = switch("leak", None)


def harmless_lines(case, *texts):
    """The program's own lines that hold these texts keep only what is bounded or slight."""
    lines = enumerate(case.family.program.splitlines(), 1)
    numbers = [number for number, line in lines if any(text in line for text in texts)]
    case.harmless += tuple(f"{case.script}:{number}" for number in numbers)


def loading(case):
    """The faults of parts/loading.py, and a second load, which the program must act on."""
    case.set(load_style=case.pick("on-gpu", "empty", "each-tensor", "moved"))
    if case.has("wide-weights"):
        case.fault("wide-weights", bits=32, begins=-1)
    if case.has("load-peak"):
        if case.has("wide-weights") or case.chance(0.6):
            case.fault("load-peak", load_peak="read-onto-gpu", begins=-1)
        else:
            ids = ("load-peak", "wide-weights")
            case.fault("load-peak", load_peak="narrowed-late", ids=ids, begins=-1)
    case.edits["load-on-cpu"] = switch("load_peak", None)
    reloading(case)


def pretrained(case):
    """The same for parts/pretrained.py."""
    case.set(load_style=case.pick("on-gpu", "on-gpu", "moved"))
    if case.has("wide-weights"):
        case.fault("wide-weights", bits=32, begins=-1)
    case.edits["efficient-attention"] = switch("eager_attention", False)
    reloading(case)


def reloading(case):
    """A second load, with or without the first one's release; and the edits of the weights."""
    steps = len(case.settings["requests"])
    step = case.pick(0, case.random.randrange(steps), steps - 1)
    if case.has("duplicate-model"):
        case.set(reload_at=step)
        case.fault("duplicate-model", old_copy=case.pick("replaced", "kept"), begins=step - 0.5)
    elif case.chance(0.1) and not case.has("leak"):
        case.set(reload_at=step)
    case.edits["release-model"] = switch("old_copy", "released")
    weights(case)


def larger_model(case, **settings):
    """By default, a wider language model. The weights alone do not fit."""
    wider = round(case.settings["width"] * case.between(1.4, 2.5) / 512) * 512
    case.set(gpus=case.pick(1, 1, 1, 2, 4))
    case.set(vocabulary=32064, depth=max(6, case.settings["depth"]))  # mostly layers, as real ones
    ids = ("weights-too-large", "idle-gpus")[: min(2, case.settings["gpus"])]
    case.fault("weights-too-large", ids=ids, begins=-1, **(settings or {"width": wider}))
    case.ceiling = "resident_mib"


def weights(case):
    """The edits of parts/placing.py."""
    case.edits["scale-weights"] = scale_weights
    case.edits["offload-weights"] = _offload
    case.edits["more-gpus"] = _more_gpus


def scale_weights(settings, factor, _):
    fitting = [
        bits for bits in (16, 8, 4) if is_share(factor) and bits <= settings["bits"] * factor
    ]
    return {"bits": fitting[0]} if fitting else None


def _offload(settings, factor, _):
    return {"resident_share": factor} if factor == 0 or is_share(factor) else None


def _more_gpus(settings, factor, _):
    count = math.ceil(len(settings["split"]) * (factor or 2))
    if not len(settings["split"]) < count <= 8:
        return None
    return {"gpus": max(count, settings["gpus"]), "split": [1 / count] * count}


def training(case):
    """For parts/training.py. A sound program trains adapters, or has room for all of its state."""
    case.set(
        adapters=case.kind != "healthy" or case.chance(0.5),
        adam=case.pick({}, {}, {"fused": True}, {"foreach": False}),
        checkpointing=case.chance(0.3),
        trained_share=1,
        state_share=1,
    )
    if case.has("training-state"):
        case.fault("training-state", adapters=False, begins=0)

    def scale_frozen(settings, *given):
        changes = scale_weights(settings, *given)
        return changes if changes and (settings["adapters"] or changes["bits"] == 16) else None

    inputs(case, lambda _: "tokens")
    case.edits["more-gpus"] = _more_gpus
    case.edits["scale-weights"] = scale_frozen
    case.edits["scale-trainable"] = _scale_trainable
    case.edits["scale-optimizer-state"] = _scale_state
    case.edits["checkpoint-activations"] = switch("checkpointing", True)


def _scale_trainable(_, factor, __):
    return {"trained_share": factor} if is_share(factor) and factor >= 0.001 else None


def _scale_state(_, factor, __):
    return {"state_share": factor} if factor == 0 or is_share(factor) else None


def training_spike(case):
    """A larger batch, whose activations are kept for the backward pass."""
    ids = ("activation-spike", "prefill-spike")
    where = {f"{IN_HEAD}|backward": (*ids, "logits-spike"), "VisionEncoder": (*ids, "vision-spike")}
    spike(case, "activation-spike", case.pick("tokens", "items"), 3, 10, ids=ids, where=where)


def in_pieces(case, place):
    """The program does the work at `place`, a pattern, in `pieces` pieces."""

    def chunk(settings, factor, failure):
        if is_share(factor) and is_at(failure, place):
            return {"pieces": settings["pieces"] * math.ceil(1 / factor)}
        return None

    case.edits["chunk"] = chunk


def surroundings(case):
    """What can befall any program. The sizes follow once its needs have been measured."""
    is_python = not case.family.command
    hidden = case.pick({}, {}, {"VLMTRACE_NVML": "0"}, {"SIM_NVML_PID_OFFSET": "70000"})
    case.set(tracer_env=hidden)
    if case.has("other-process"):
        is_late = (
            is_python and case.kind == "other-process" and not case.second and case.chance(0.3)
        )
        step = case.random.randrange(len(case.settings["requests"])) if is_late else None
        if is_late:
            case.set(pause_at=step, neighbour_step=step, empties_cache=True)
        case.fault("other-process", begins=step if is_late else -1)
    if case.has("memory-limit"):
        case.fault("memory-limit", begins=-1)
    case.edits["remove-other-process"] = switch("neighbour_mib", 0)
    if not is_python:
        return
    case.edits["expandable-segments"] = switch("env", EXPANDABLE)
    case.edits["raise-limit"] = _raise_limit
    if case.ceiling != "peak_mib":
        case.set(empties_cache=case.settings["empties_cache"] or case.chance(0.15))
        if case.chance(0.1):
            case.set(env=EXPANDABLE)
    case.set(tidies_after_failure=case.chance(0.6))
    if case.kind != "healthy":
        ending = case.pick("uncaught", "uncaught", "exit", "abort", "kill", "lives-on")
        case.set(ending=ending, status=case.pick(1, 1, 2, 0))


def _raise_limit(settings, factor, _):
    if settings["limit_mib"] and factor and factor > 1:
        return {"limit_mib": int(settings["limit_mib"] * factor)}
    return None
