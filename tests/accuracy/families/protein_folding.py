"""Folds proteins from their sequences with a trunk of pair updates, and looks for clashes."""

import history
import job
import loading
import nets
import recent
import torch
import torch.nn.functional as F
from job import cfg
from torch import nn

ALPHABET, PAIR, HEADS = 33, 128, 4
BINS = 3 * 64  # of the distance, of its error, and of the aligned error


class TriangleAttention(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear_qkv, self.linear_o = nn.Linear(PAIR, 3 * PAIR), nn.Linear(PAIR, PAIR)

    def forward(self, z):
        packed = self.linear_qkv(z.flatten(0, 1)).unflatten(-1, (3 * HEADS, -1))
        q, k, v = packed.transpose(1, 2).chunk(3, dim=1)
        if cfg.eager_attention:
            o = (q @ k.mT).softmax(dim=-1) @ v
        else:
            o = F.scaled_dot_product_attention(q, k, v)
        return self.linear_o(o.transpose(1, 2).flatten(2)).view_as(z)


class PairUpdate(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer_norm, self.tri_att = nn.LayerNorm(PAIR), TriangleAttention()
        self.linear_ab, self.linear_z = nn.Linear(PAIR, 2 * PAIR), nn.Linear(PAIR, PAIR)
        self.expand, self.contract = nn.Linear(PAIR, 4 * PAIR), nn.Linear(4 * PAIR, PAIR)

    def triangle_product(self, z):
        a, b = self.linear_ab(z).permute(0, 3, 1, 2).chunk(2, dim=1)
        return self.linear_z((a @ b.mT).permute(0, 2, 3, 1))

    def update_rows(self, rows):
        rows = rows + self.tri_att(self.layer_norm(rows))
        return rows + self.contract(F.relu(self.expand(rows)))

    def forward(self, z):
        z = z + self.triangle_product(self.layer_norm(z))
        if cfg.row_chunks == 1:
            return self.update_rows(z)
        return torch.cat([self.update_rows(rows) for rows in z.chunk(cfg.row_chunks, 1)], 1)


class Folder(nn.Module):
    def __init__(self):
        super().__init__()
        self.residue_embedding = nn.Embedding(ALPHABET, cfg.width)
        self.stem = nn.ModuleList(nets.Block(cfg.width) for _ in range(cfg.depth))
        self.to_pair, self.distogram = nn.Linear(cfg.width, 2 * PAIR), nn.Linear(PAIR, BINS)
        self.pair_stack = nn.ModuleList(PairUpdate() for _ in range(2))

    def forward(self, aatype):
        s = nets.through(self.stem, self.residue_embedding(aatype))
        left, right = self.to_pair(s).chunk(2, dim=-1)
        z = left[:, :, None] + right[:, None]
        for _ in range(cfg.recycles):
            for update in self.pair_stack:
                z = update(z)
        return self.distogram(z).float()


def count_clashes(atoms):
    """Among the atoms of the solvated structure."""
    xyz, clashes = torch.empty(atoms, 3).cuda(), 0
    for some in xyz.chunk(cfg.pieces):
        clashes += (some[:, None] - xyz[None]).square_().sum(dim=-1).lt_(2.25).sum()
    return clashes.item()


def fold_target(model, target, journal):
    aatype = torch.ones(target.items, target.residues, dtype=torch.long).cuda()
    with job.grad_mode(target):
        contacts = model(aatype)
    journal.note_result(contacts)
    recent.keep_recent(contacts)
    return count_clashes(target.atoms)


def main():
    models, journal = [loading.restore(Folder, "fold-v1")], history.Journal()
    for target in job.requests():
        if loading.is_reload_due(models):
            models = [loading.restore(Folder, "fold-v1")]
        with job.Attempt(target):
            fold_target(models[0], target, journal)


with job.Session():
    main()

# The judge's part. The program ends here.

BESIDE = ("leak", "other-process", "autograd-enabled", "duplicate-model")
KINDS = (
    *BESIDE,
    *("activation-spike", "quadratic-attention", "large-request"),
    *("weights-too-large", "wide-weights", "load-peak", "memory-limit", "healthy"),
)


def plan(case, habits):
    habits.models(case)
    case.rename(
        Folder="Folder EsmForProteinFolding StructurePredictor FoldNet",
        PairUpdate="PairUpdate EvoformerBlock PairformerLayer TriangularBlock",
        TriangleAttention="TriangleAttention AxialAttention RowMixer",
        count_clashes="count_clashes steric_violations check_geometry",
        fold_target="fold_target predict_structure infer_pdb",
    )
    case.set(width=case.pick(2048, 2560, 3072), depth=case.count(3, 5))
    case.set(recycles=case.pick(1, 2), row_chunks=1)
    sizes = {"residues": case.count(250, 600), "atoms": case.count(1500, 3000)}
    habits.requests(case, items=case.pick(1, 1, 2, 4), most=(6, 26), **sizes)
    habits.autograd(case)
    habits.keeping(case, shapes=("results", "some", "views", "copies", "cat"))
    habits.loading(case)
    if case.has("weights-too-large"):
        habits.larger_model(case)
    if case.has("activation-spike"):
        habits.spike(case, "activation-spike", "residues", 2, 5)
    if case.has("quadratic-attention"):
        case.fault("quadratic-attention", eager_attention=True)
        if case.chance(0.7):
            habits.spike(
                case, "quadratic-attention", "residues", 1.4, 2.5, ids=("activation-spike",)
            )
    if case.has("large-request"):
        habits.spike(case, "large-request", "atoms", 10, 25)

    habits.inputs(case, lambda at: "atoms" if habits.is_at(at, "count_clashes") else "residues")
    habits.in_pieces(case, "count_clashes")
    chunk_atoms = case.edits["chunk"]

    def chunk(settings, factor, failure):
        if habits.is_share(factor) and habits.is_at(failure, "update_rows"):
            return {"row_chunks": -int(-1 // factor)}
        return chunk_atoms(settings, factor, failure)

    case.edits["chunk"] = chunk
