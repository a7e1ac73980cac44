"""Talks a mechanic through a repair, from photographs, voice notes and pages of the manual."""

import history
import job
import loading
import nets
import recent
import torch
import torch.nn.functional as F
from job import cfg
from torch import nn

MELS, EAR_WIDTH, SOUND_TOKENS = 128, 1280, 32


class Listener(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv1d(MELS, EAR_WIDTH, 3, stride=2, padding=1)
        self.layers = nn.ModuleList(nets.Block(EAR_WIDTH) for _ in range(2))
        self.bridge = nn.Linear(EAR_WIDTH, cfg.width)

    def forward(self, mel):
        x = nets.through(self.layers, F.gelu(self.conv(mel)).mT.contiguous())
        return self.bridge(F.adaptive_avg_pool1d(x.mT, SOUND_TOKENS).mT)


class Omni(nn.Module):
    def __init__(self):
        super().__init__()
        self.visual, self.audio_tower = nets.VisionEncoder(cfg.width), Listener()
        self.thinker = nets.LanguageModel()

    def embed_attachments(self, turn):
        seen = self.visual(nets.read_images(turn.items, turn.pixels))
        mel = torch.empty(turn.items, MELS, turn.frames, dtype=loading.DTYPE).cuda()
        return torch.cat([seen, self.audio_tower(mel)], dim=1).flatten(0, 1)[None]


class Dialogue:
    """The keys and values of all that has been said, as far back as the context reaches."""

    def __init__(self):
        self.said = {}

    def update(self, layer, k, v):
        old_k, old_v = self.said.get(layer) or (k[:, :, :0], v[:, :, :0])
        self.said[layer] = torch.cat([old_k, k], dim=2), torch.cat([old_v, v], dim=2)
        return self.said[layer]

    def forget_oldest(self):
        for layer, pair in self.said.items():
            if pair[0].size(2) > cfg.n_ctx:
                self.said[layer] = tuple(part[:, :, -cfg.n_ctx :].clone() for part in pair)


class Guide:
    def __init__(self):
        self.model, self.dialogue = loading.restore(Omni, "omni"), Dialogue()
        self.journal = history.Journal()

    def take_in(self, ids, attachments):
        positions = slice(None) if cfg.all_logits else slice(-1, None)
        for part in ids.chunk(cfg.pieces, dim=1):
            hidden, logits = self.model.thinker(part, attachments, self.dialogue, positions)
            attachments, word = None, logits[:, -1:].argmax(dim=-1)
            del logits
        return hidden.float(), word

    def respond(self, turn):
        self.dialogue.forget_oldest()
        attachments = self.model.embed_attachments(turn)
        states, word = self.take_in(nets.read_prompts(1, turn.tokens), attachments)
        self.journal.note_result(states)
        recent.keep_recent(states)
        _, logits = self.model.thinker(word, None, self.dialogue, slice(None))
        return logits.argmax(dim=-1).tolist()


def main():
    guide = Guide()
    for turn in job.requests():
        with job.Attempt(turn), job.grad_mode(turn):
            guide.respond(turn)


with job.Session():
    main()

# The judge's part. The program ends here.

BESIDE = ("leak", "other-process", "vision-spike")
KINDS = (
    *BESIDE,
    *("context-too-long", "audio-spike", "prefill-spike", "logits-spike", "quadratic-attention"),
    *("weights-too-large", "wide-weights", "memory-limit", "healthy"),
)


def plan(case, habits):
    habits.models(case)
    case.rename(
        Omni="Omni MiniCPMO MultimodalAssistant",
        Dialogue="Dialogue DynamicCache ConversationKV ChatState",
        forget_oldest="forget_oldest shift_context crop",
        Guide="Guide FieldAssistant Copilot",
        take_in="take_in prefill_turn extend_context",
        respond="respond reply chat",
    )
    if case.names_tell:
        case.rename(Listener="AudioEncoder WhisperEncoder SpeechEncoder")
    sizes = {"pixels": case.count(200_000, 600_000), "frames": case.count(800, 3000)}
    tokens = case.count(800, 3000)
    case.set(width=case.pick(2048, 2560, 3072), depth=case.count(3, 4))
    case.set(tower_depth=2, all_logits=False, n_ctx=tokens // 2)
    case.set(load_style=case.pick("on-gpu", "empty", "each-tensor", "moved"))
    case.set(guard=case.pick("no_grad", "inference_mode"))
    habits.requests(case, items=case.pick(1, 2, 3), most=(6, 24), tokens=tokens, **sizes)
    turns = case.settings["requests"]
    if case.has("context-too-long"):
        turns += [dict(turns[-1]) for _ in range(case.count(9, 12) - len(turns))]
    habits.keeping(case, shapes=("results", "some", "views", "copies", "pieces"))
    habits.harmless_lines(case, "self.said[layer] = ")
    habits.weights(case)

    vision, audio, text, logits = (
        habits.spike_ids(case, f"{name}-spike") for name in ("vision", "audio", "prefill", "logits")
    )
    if case.has("context-too-long"):
        case.set(groups=1, width=2048, depth=case.count(5, 7), pause_at=4)
        case.fault("context-too-long", n_ctx=case.pick(65536, 131072), begins=1)
        case.can_refuse = False  # a refused turn would stay in the dialogue
    if case.has("vision-spike"):
        habits.spike(case, "vision-spike", "pixels", 8, 30, ids=vision)
    if case.has("audio-spike"):
        habits.spike(case, "audio-spike", "frames", 20, 80, ids=audio)
    if case.has("prefill-spike"):
        habits.spike(case, "prefill-spike", "tokens", 8, 30, ids=text)
    if case.has("logits-spike"):
        case.set(vocabulary=case.pick(128256, 151936))
        case.fault("logits-spike", all_logits=True, ids=logits)
    if case.has("quadratic-attention"):
        case.fault("quadratic-attention", eager_attention=True)
        field, ids = case.pick(("pixels", vision), ("tokens", text))
        habits.spike(case, "quadratic-attention", field, 2.5, 5, ids=ids)
    if case.has("wide-weights"):
        case.fault("wide-weights", bits=32, begins=-1)
    if case.has("weights-too-large"):
        habits.larger_model(case)

    field_of = habits.by_place(
        {"Listener|mel": "frames", "embed_attachments": "pixels", "": "tokens"}
    )

    def scale_context(settings, factor, failure):
        """Of what was held when it failed."""
        so_far = settings["requests"][: failure["step"] + 1]
        held = min(settings["n_ctx"], sum(one["tokens"] + 96 * one["items"] for one in so_far))
        kept = int(held * factor) if habits.is_share(factor) else 0
        return {"n_ctx": kept} if kept >= 256 else None

    habits.inputs(case, field_of)
    habits.in_pieces(case, "take_in")
    case.edits["scale-kv-cache"] = scale_context
    case.edits["last-logits"] = habits.switch("all_logits", False)
