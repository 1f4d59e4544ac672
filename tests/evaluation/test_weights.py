"""Every score honours `Layout.cell_weights`."""

import numpy as np
import pytest
import scoringrules
import torch
from helpers import ensemble_of

import eddycast as ec
from eddycast.core.layout import Axis, Layout, Variable
from eddycast.distributed.world import World
from eddycast.evaluation.matching import Match
from eddycast.evaluation.members import Members
from eddycast.evaluation.permutation import terms_of
from eddycast.evaluation.scores import Scorer
from eddycast.metrics import FIELD_METRICS, METRICS, PAPER_METRICS, SKILL_METRICS

RNG = np.random.default_rng(0)
OURS, THEIRS = RNG.normal(3, 2, (6, 1, 4, 5)), RNG.normal(2, 1, (5, 1, 4, 5))
THEIRS[..., 1, 2] = np.nan
VALID, REPEATS = np.isfinite(THEIRS[0, 0]), RNG.integers(1, 5, (4, 5))
WEIGHTS = REPEATS[VALID] / REPEATS[VALID].sum()


def match_of(ours, theirs):
    return Match(0, 0, "", Members.of(ours), Members.of(theirs), None, None)


def scored(monkeypatch, ours, theirs, weights):
    monkeypatch.setattr(Layout, "cell_weights", weights)
    axes = [Axis(name=f"x{i}", size=size) for i, size in enumerate(weights.shape)]
    layout = Layout(axes=axes, fields=[Variable(name="u")])
    metrics = METRICS | SKILL_METRICS | FIELD_METRICS | PAPER_METRICS
    scorer, matches = Scorer(layout, metrics, World(torch.device("cpu"))), [match_of(ours, theirs)]
    return scorer.scores(matches)["u"][0], scorer.floors(matches)["u"][0]


def test_a_weight_counts_as_so_many_copies_of_its_cell(monkeypatch):
    weighted = scored(monkeypatch, OURS, THEIRS, REPEATS / 1000)
    copies = [x.reshape(len(x), 1, -1).repeat(REPEATS.ravel(), -1) for x in (OURS, THEIRS)]
    repeated = scored(monkeypatch, *copies, np.ones(REPEATS.sum()))
    for found, expected in zip(weighted, repeated, strict=True):
        for key in found.keys() - {"variogram_score", "spectrum_error"}:  # these need neighbours
            assert found[key] == pytest.approx(expected[key], rel=1e-9), key
            assert found[key] > 0


def test_weighted_scores_agree_with_scoringrules_tile_by_tile(monkeypatch):
    monkeypatch.setattr("eddycast.evaluation.scores.BLOCK_VALUES", 33)
    monkeypatch.setattr("eddycast.metrics.fields.GROUP_VALUES", 33)
    found, floor = scored(monkeypatch, OURS, THEIRS, REPEATS / 1000)
    members, outcomes = np.tile(OURS[:, 0, VALID], (5, 1, 1)), THEIRS[:, 0, VALID]
    fair, roots = {"estimator": "fair", "backend": "numpy"}, np.sqrt(WEIGHTS)
    crps = scoringrules.crps_ensemble(outcomes, members, m_axis=1, **fair)
    assert found["crps"] == pytest.approx(crps.mean(0) @ WEIGHTS)
    energy = scoringrules.es_ensemble(outcomes * roots, members * roots, **fair)
    assert found["energy_score"] == pytest.approx(energy.mean())
    dy, dx = (np.abs(x[:, None] - x) for x in np.nonzero(VALID))
    pairs = ((dy * dx == 0) & np.isin(dy + dx, (1, 2, 4))) * np.outer(roots, roots)
    pairs /= pairs.sum()
    variogram = scoringrules.vs_ensemble(
        outcomes, members, np.tile(pairs, (5, 1, 1)), p=0.5, backend="numpy"
    )
    assert found["variogram_score"] == pytest.approx(variogram.mean())
    scatter = np.sqrt(np.abs(outcomes[:, None] - outcomes[..., None])).var(0, ddof=1)
    assert floor["variogram_score"] == pytest.approx((1 + 1 / 6) * (scatter * pairs).sum())


def test_the_permutation_terms_are_weighted_means():
    terms = terms_of(match_of(OURS, THEIRS), 6, 5, REPEATS / 1000)
    ours, theirs = OURS[:, 0, VALID], THEIRS[:, 0, VALID]
    gap = ours.mean(0) - theirs.mean(0)
    expected = np.array([ours.var(0, ddof=1), theirs.var(0, ddof=1), gap**2]) @ WEIGHTS
    np.testing.assert_allclose(terms["variance"][0, 0], expected)
    np.testing.assert_allclose(terms["offset"][0, 0], gap @ WEIGHTS)


def test_cells_without_weight_do_not_sway_the_verdict(monkeypatch):
    ours, theirs = np.random.default_rng(1).normal(size=(2, 3, 12, 1, 8, 8))
    ours[..., :4, :] *= 5
    sides = ensemble_of(ours), ensemble_of(theirs)
    assert ec.evaluate(*sides)["verdict"]["defect"] is not None
    monkeypatch.setattr(Layout, "cell_weights", np.indices((8, 8))[0] // 4 * 1.0)
    assert ec.evaluate(*sides)["verdict"]["defect"] is None
