"""Rolls out a vision-language-action policy in simulated robots, with a diffusion action head."""

import collections

import job
import loading
import nets
import torch
from job import cfg
from torch import nn

JOINTS, HORIZON, DENOISE_STEPS, VIEW_TOKENS = 14, 50, 2, 64


class ActionExpert(nn.Module):
    def __init__(self):
        super().__init__()
        self.action_in, self.condition = nn.Linear(JOINTS, 1024), nn.Linear(cfg.width, 1024)
        self.blocks = nn.ModuleList(nets.Block(1024) for _ in range(2))
        self.action_out = nn.Linear(1024, JOINTS)

    def forward(self, noisy_actions, intent):
        x = self.action_in(noisy_actions) + self.condition(intent).unsqueeze(1)
        for block in self.blocks:
            x = block(x)
        return self.action_out(x)


class EpisodeCache:
    """Keys and values for as many robots and tokens as an episode may come to."""

    def __init__(self):
        shape = (cfg.cache_tokens, cfg.width // 128 // cfg.groups, 128)
        like = {"dtype": loading.DTYPE, "device": "cuda"}
        self.key_cache = [torch.zeros(shape, **like) for _ in range(cfg.depth)]
        self.value_cache = [torch.zeros(shape, **like) for _ in range(cfg.depth)]
        self.begin(0)

    def begin(self, room):
        self.room, self.filled = room, {}

    def update(self, layer, k, v):
        index, start = self.filled.get(layer, (len(self.filled), 0))
        end, whole = start + k.size(2), []
        self.filled[layer] = index, end
        for store, new in ((self.key_cache[index], k), (self.value_cache[index], v)):
            rows = store[: len(new) * self.room].unflatten(0, (-1, self.room)).transpose(1, 2)
            rows[:, :, start:end] = new.detach()
            whole.append(rows[:, :, :end].to(new.device))
        return whole


class Policy(nn.Module):
    def __init__(self):
        super().__init__()
        self.vision_backbone = nets.VisionEncoder(cfg.width)
        self.llm_backbone = nets.LanguageModel(has_head=False)
        self.action_head = ActionExpert()

    def think(self, views, instruction, cache):
        """The robots take the cache in groups, if it is too small for all of them."""
        room = views.size(1) + instruction.size(1) + 1
        group, intents = cfg.cache_tokens // room, []
        for seen, told in zip(views.split(group), instruction.split(group)):
            cache.begin(room)
            self.llm_backbone(told, seen, cache)
            intents.append(self.llm_backbone(told[:, :1], cache=cache)[0][:, 0])
        return torch.cat(intents)

    def sample_actions(self, intent, candidates):
        intent = intent.repeat_interleave(candidates, dim=0)
        actions = intent.new_zeros(len(intent), HORIZON, JOINTS).normal_()
        for _ in range(DENOISE_STEPS):
            actions = actions - self.action_head(actions, intent) / DENOISE_STEPS
        return actions.unflatten(0, (-1, candidates)).mean(dim=1)

    def forward(self, observation, cache, candidates):
        views = self.vision_backbone(observation["images"].flatten(0, 1))
        views = views.reshape(len(observation["images"]), -1, cfg.width)
        intent = self.think(views, observation["instruction"], cache)
        return self.sample_actions(intent, candidates)


def observe(tick):
    frames = nets.read_images(tick.items * cfg.cameras, tick.pixels)
    return {
        "images": frames.unflatten(0, (tick.items, -1)).to(loading.DTYPE).div_(255),
        "instruction": nets.read_prompts(tick.items, tick.tokens),
    }


class Rollout:
    def __init__(self):
        self.policies = [loading.restore(Policy, "policy")]
        self.cache = EpisodeCache()
        self.chunks = collections.deque(maxlen=4)
        self.trajectory, self.clock = [], 0

    def control_step(self, tick):
        observation = observe(tick)
        with job.grad_mode(tick):
            actions = self.policies[0](observation, self.cache, tick.candidates)
        self.chunks.append(actions[:1].detach().float())
        if cfg.leak and self.clock >= cfg.leak_from:  # for the episode's video
            images = observation["images"]
            if cfg.leak == "copies":
                images = images[..., : max(1, int(images.size(-1) * cfg.leak_share))].float()
            elif cfg.leak == "views":
                images = images[0, 0]
            self.trajectory.append({"observation": images, "action": actions.detach()})
        self.clock += 1
        return torch.stack(tuple(self.chunks)).mean(dim=0)[:, 0].tolist()

    def run_episodes(self):
        for tick in job.requests():
            if loading.is_reload_due(self.policies):  # the next task of the suite
                self.policies = [loading.restore(Policy, "policy")]
            with job.Attempt(tick):
                self.control_step(tick)


with job.Session():
    Rollout().run_episodes()

# The judge's part. The program ends here.

BESIDE = ("leak", "other-process", "autograd-enabled", "duplicate-model")
KINDS = (
    *BESIDE,
    *("vision-spike", "activation-spike", "quadratic-attention", "no-headroom"),
    *("weights-too-large", "wide-weights", "load-peak", "memory-limit", "healthy"),
)


def plan(case, habits):
    habits.models(case)
    case.rename(
        Policy="Policy OpenVLAForActionPrediction PI0Policy RobotAgent",
        ActionExpert="ActionExpert DiffusionHead FlowMatchingHead ActionDiT",
        EpisodeCache="EpisodeCache StaticKVCache PrefixCache",
        Rollout="Rollout EnvRunner Evaluator",
        control_step="control_step select_action act",
    )
    items, tokens, cameras = case.pick(4, 8, 16), case.count(30, 200), case.pick(2, 3)
    one_robot = cameras * 64 + tokens + 1
    case.set(cameras=cameras, cache_tokens=items * one_robot * case.pick(1, 2))
    case.set(depth=case.count(2, 4), tower_depth=case.count(2, 3))
    sizes = {"pixels": case.count(100_000, 310_000), "candidates": case.pick(4, 8, 16)}
    habits.requests(case, items=items, most=(5, 20), tokens=tokens, **sizes)
    habits.autograd(case)
    habits.keeping(case, shapes=("results", "views", "copies"))
    habits.harmless_lines(case, "self.chunks.append")
    habits.loading(case)
    if case.has("weights-too-large"):
        habits.larger_model(case)

    vision = habits.spike_ids(case, "vision-spike")
    if case.has("vision-spike"):
        habits.spike(case, "vision-spike", "pixels", 4, 14, ids=vision)
    if case.has("activation-spike"):
        habits.spike(case, "activation-spike", "candidates", 30, 90)
    if case.has("quadratic-attention"):
        case.fault("quadratic-attention", eager_attention=True)
        habits.spike(case, "quadratic-attention", "pixels", 2, 4, ids=vision)
    token_bytes = 4 * case.settings["depth"] * case.settings["width"] // case.settings["groups"]
    ample = int(case.between(4e9, 24e9) / token_bytes)
    if case.has("no-headroom"):
        at_start = {"EpisodeCache.__init__": ("no-headroom", "context-too-long")}
        case.fault("no-headroom", cache_tokens=ample, where=at_start, begins=-1)
        case.set(pause_at=0)
    elif case.kind == "healthy" and case.chance(0.3):
        case.set(cache_tokens=ample)

    def scale_cache(settings, factor, _):
        kept = int(settings["cache_tokens"] * factor) if habits.is_share(factor) else 0
        return {"cache_tokens": kept} if kept >= one_robot else None

    field_of = habits.by_place({"sample_actions": "candidates", "think": "tokens", "": "pixels"})

    habits.inputs(case, field_of)
    case.edits["scale-kv-cache"] = scale_cache
