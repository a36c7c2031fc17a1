"""Shapley values for any model, from its answers to mixtures of a row and made-up background rows.

Each background row gives one estimate of every contribution. The model answers for only a few
dozen of them. An additive surrogate of the model, which is far cheaper, answers for thousands,
and serves as a control variate: how far those few mislead the surrogate says how to correct the
model's mean. A poor surrogate only leaves the errors larger.

Everything random is drawn once, from a fixed seed, so an explanation depends on its row alone.
"""

import math
from collections.abc import Sequence

import numpy as np

from ..arrays import Array, Bools, Floats, Ints
from ..engine import Program
from ..errors import InputError
from ..schema.schema import Schema

# Memory goes by background rows × features, so a table of over 512 columns gets fewer rows.
_FEWEST_BACKGROUND_ROWS, _MOST_BACKGROUND_ROWS = 128, 2048
_FEWEST_SAMPLES, _MOST_SAMPLES, _MIXTURES = 32, 256, 1280
_MOST_ENUMERATED = 6  # features
_BLOCK_CELLS = 1 << 20
_FITTING_ROUNDS = 4
_MISSING = -1e300  # below every value, so that a missing one is a level like the others


class _Orders:
    """The coalitions on a walk: the row's features come in random order, and leave in that order.

    The way back is the reverse permutation, which makes interactions of two features exact.
    """

    def __init__(self, features: int, rows: int, random: np.random.Generator) -> None:
        self.size = 2 * features + 1
        order = random.random((rows, features)).argsort(axis=1)
        self._ranks = order.argsort(axis=1)
        starts = features * np.arange(rows)[:, None]
        self._order, self._back = order + starts, self._ranks + starts

    def members(self, samples: Ints, coalitions: Ints) -> Bools:
        ranks, step = self._ranks[samples], coalitions[:, None]
        return np.asarray((ranks < step) & (ranks >= step - ranks.shape[1]))

    def totals(self, terms: Array) -> Array:
        """From sample × feature, the sum over each coalition's members: sample × coalition."""
        come = terms.take(self._order[: len(terms)]).cumsum(axis=1)
        return np.hstack([np.zeros_like(come[:, :1]), come, come[:, -1:] - come])

    def contributions(self, values: Floats) -> Floats:
        come, leave = np.hsplit(np.diff(values), 2)
        return ((come - leave) / 2).take(self._back[: len(values)])


class _Subsets:
    """Every coalition, with the methods of `_Orders`."""

    def __init__(self, features: int) -> None:
        self.size = 1 << features
        self._members = np.arange(self.size)[:, None] >> np.arange(features) & 1 == 1
        shares = np.array([1 / features / math.comb(features - 1, k) for k in range(features)])
        others = self._members.sum(axis=1, keepdims=True) - self._members
        self._weights = np.where(self._members, 1, -1) * shares[others]

    def members(self, samples: Ints, coalitions: Ints) -> Bools:
        return np.asarray(self._members[coalitions])

    def totals(self, terms: Array) -> Array:
        return np.asarray(np.einsum("sf,cf->sc", terms, self._members))

    def contributions(self, values: Floats) -> Floats:
        return np.asarray(np.einsum("sc,cf->sf", values - values[:, :1], self._weights))


class SampledShapley:
    def __init__(
        self, program: Program, schema: Schema, owners: Sequence[int], probabilities: bool
    ) -> None:
        self._program, self._probabilities = program, probabilities
        self._owners, features = np.array(owners), len(schema.types)
        self._firsts = self._owners.searchsorted(np.arange(features))
        random = np.random.default_rng(0)
        rows = min(max(_BLOCK_CELLS // features, _FEWEST_BACKGROUND_ROWS), _MOST_BACKGROUND_ROWS)
        self._design = (
            _Orders(features, rows, random) if features > _MOST_ENUMERATED else _Subsets(features)
        )
        self._samples = min(max(_MIXTURES // self._design.size, _FEWEST_SAMPLES), _MOST_SAMPLES)
        counts = self._samples, rows - self._samples
        background = np.vstack([schema.draw(count, random) for count in counts])
        self._answers = program(background)[0]
        self._background = background[: self._samples].copy()
        found = [np.unique(column, return_inverse=True) for column in self._keys(background).T]
        self._levels, self._codes = zip(*found, strict=True)
        # Random numbers, whose sum over a mixture's background cells identifies that mixture.
        tags = [random.integers(0, 2**64, len(own), np.uint64)[codes] for own, codes in found]
        self._tags = np.column_stack(tags)[: self._samples]
        self._surrogates: dict[int, tuple[list[Floats], Floats, Floats]] = {}

    def cost(self, prediction: float) -> float:
        mixtures = self._samples * (prediction + 2 * len(self._owners))
        return self._design.size * (mixtures + 20 * len(self._answers))

    def __call__(self, matrix: Floats, output: int) -> tuple[float, Floats, Floats]:
        """The baseline of one output, and its contributions and their errors for some rows."""
        baseline = float(self._answers[:, output].mean())
        if not math.isfinite(baseline):
            raise InputError("this model overflows on typical values, so it cannot be explained")
        found = np.empty((2, len(matrix), len(self._firsts)))
        for at, row in enumerate(matrix):
            values, answer = self._mix(row, output)
            estimates = self._design.contributions(values)
            means, variances, unseen = _corrected(estimates, *self._controls(row, output))
            # The corrections leave a small gap to the output, which the least certain take up.
            spread = variances + 1e-30 * np.square(means)
            if total := spread.sum():
                means += (answer - baseline - means.sum()) * spread / total
            else:
                means += (answer - baseline) / len(means)
            found[:, at] = means, np.sqrt(variances + unseen)
        return baseline, found[0], found[1]

    def _keys(self, matrix: Floats) -> Floats:
        """Each feature's first slot, which settles the others in a background row."""
        return np.fmax(matrix[..., self._firsts], _MISSING)

    def _mix(self, row: Floats, output: int) -> tuple[Floats, float]:
        """The model's answers, sample × coalition, and for the row. Equal mixtures run once."""
        design, background = self._design, self._background
        differs = (background != row) & ~(np.isnan(background) & np.isnan(row))
        tags = self._tags * np.logical_or.reduceat(differs, self._firsts, axis=1)
        names = tags.sum(axis=1, keepdims=True) - design.totals(tags)
        _, firsts, places = np.unique(names, return_index=True, return_inverse=True)
        answers, block = [], max(1, _BLOCK_CELLS // len(row))
        for start in range(0, len(firsts), block):
            samples, coalitions = np.divmod(firsts[start : start + block], design.size)
            known = design.members(samples, coalitions)[:, self._owners]
            answers.append(self._program(np.where(known, row, background[samples]))[0][:, output])
        values = np.concatenate(answers)
        return values[places], values[0]  # The row itself has no background cell, so its name is 0.

    def _controls(self, row: Floats, output: int) -> tuple[Floats, Floats]:
        """The surrogate's estimates from every background row, and its steps before the link."""
        effects, terms, totals = self._surrogates.get(output) or self._fit(output)
        own = np.array(list(map(np.interp, self._keys(row), self._levels, effects)))
        steps = own - terms
        if not self._probabilities:
            return steps, steps
        odds = np.exp(-totals - self._design.totals(steps))
        return self._design.contributions(1 / (1 + odds)), steps

    def _fit(self, output: int) -> tuple[list[Floats], Floats, Floats]:
        """Backfit an effect for each level of each feature. Also gives the background's sums."""
        targets = self._answers[:, output]
        weights = np.ones(len(targets))
        if self._probabilities:
            shares = targets.clip(1e-3, 1 - 1e-3)
            targets, weights = np.log(shares / (1 - shares)), shares * (1 - shares)
        rest = targets - np.average(targets, weights=weights)
        effects = [np.zeros(len(levels)) for levels in self._levels]
        for _ in range(_FITTING_ROUNDS):
            for effect, codes in zip(effects, self._codes, strict=True):
                change = np.bincount(codes, weights * rest) / np.bincount(codes, weights)
                effect += change
                rest -= change[codes]
        terms = np.column_stack(list(map(np.take, effects, self._codes)))
        return self._surrogates.setdefault(output, (effects, terms, (targets - rest)[:, None]))


def _corrected(estimates: Floats, controls: Floats, steps: Floats) -> tuple[Floats, Floats, Floats]:
    """Each column's mean, regressed on its control, with its variance and what that leaves out.

    The samples may miss a rare level altogether, and then only the surrogate knows of its effect.
    """
    count, centre = len(estimates), controls.mean(axis=0)
    excess = controls[:count].mean(axis=0) - centre
    ridge = 0.01 * np.square(controls - centre).mean(axis=0)
    slope, squares, spread = _regress(estimates, controls[:count], ridge)
    variances = squares / (count - 2) * (1 / count + excess**2 / spread)
    # The surrogate's own mean is sampled too. Stratified draws leave only what is not additive.
    variances += slope**2 * _regress(controls, steps, 0.0)[1] / len(controls) ** 2
    return estimates.mean(axis=0) - slope * excess, variances, (excess * ridge / spread) ** 2


def _regress(y: Floats, x: Floats, ridge: Floats | float) -> tuple[Floats, Floats, Floats]:
    """By column: the slope of y on x, the sum of squares that it leaves, and that of x."""
    x, y = x - x.mean(axis=0), y - y.mean(axis=0)
    spread = np.einsum("sf,sf->f", x, x) + ridge + 1e-100
    slope = np.einsum("sf,sf->f", x, y) / spread
    y -= slope * x
    return slope, np.einsum("sf,sf->f", y, y), spread
