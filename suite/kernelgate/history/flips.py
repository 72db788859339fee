"""Takes the flips out of a series that has two speeds, so that only its steps remain.

Each run is put at the fast or the slow speed, above a base level that may itself step. The lengths
of the stays then say whether the case is bimodal, and which stays are too long to be explained by
that. All values are logarithms, and all costs are negative log-likelihoods.

The constants were tuned on seeded series; scripts/history_trials.py shows what a change does.
"""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kernelgate.history.partition import partition

_Series = NDArray[np.float64]

LEAST_NOISE = 1e-3
_DISTINCT_DEVIATIONS = 4.5  # between closer speeds, noise alone would look like flips
_DRIFT_SHARE = 0.1  # of the gap: each speed may drift this far by itself, however low the noise
LEAST_MOVES = 3  # two are a slowdown and its fix
_LEAST_LASTING_RUNS = 12
_LASTING_TIMES = 4  # as long as any earlier stay at that speed
_SPARE_RUNS = 7  # stays are alike if none is longer than twice the shortest and this
_USUAL_SHARE = 0.8  # a case that spends more of its runs at one speed only strays from it

# For putting each run at a speed. Two outliers are cheaper than a new base, and three are not.
_FLIP_COST = 3.0
_OUTLIER_COST = 9.0
_NEW_BASE_COST = 20.0

# For explaining stays of unlike lengths. A model gives each speed its mean length of stay.
_MEAN_RUNS = np.array(list(itertools.product((0.3, 1, 2, 4, 8, 16), repeat=2)))
_STEP_COST = 5.0
_BIMODAL_COST = 4.3
_UNEQUAL_COST = 1.5  # more for a model that favours one speed
_LASTING_COST = 1.6  # of each flip to or from a stay that is too long for the model


@dataclass(frozen=True, slots=True)
class _Stay:
    start: int
    end: int
    slow: bool
    flips: int  # how many of its two ends are flips, and not a new base or an end of the series


def without_flips(logs: _Series, least: float) -> _Series:
    """Return `logs` with each stretch of flips at one speed. Moves under `least` are kept."""
    noise = _noise_within_stays(logs)
    gap = _gap(logs, noise, max(least, _DISTINCT_DEVIATIONS * noise))
    if gap is None:
        return logs
    bases, slow = _bases_and_speeds(logs, gap, max(noise, gap * _DRIFT_SHARE))
    stays = _stays(bases, slow, gap)
    flattened = logs.copy()
    explained = zip(stays, _are_bimodal(stays), strict=True)
    for is_bimodal, group in itertools.groupby(explained, lambda pair: pair[1]):
        if is_bimodal:
            stretch = [stay for stay, _ in group]
            start, end = stretch[0].start, stretch[-1].end
            kept_slow = _keeps_slow(bases, slow, gap, start, end)
            flattened[start:end] += gap * (float(kept_slow) - slow[start:end])
    return flattened


def _noise_within_stays(logs: _Series) -> float:
    """Estimate the noise from differences of nearby runs, of which over half may be flips."""
    differences = np.abs(np.concatenate([logs[1:] - logs[:-1], logs[2:] - logs[:-2]]))
    # Start from the smallest, and average all that lie near those.
    mean = 2.5 * float(np.quantile(differences, 0.25))  # as it is for normal noise
    for _ in range(3):
        mean = float(differences[differences <= 3.5 * mean].mean())
    return max(mean * math.sqrt(math.pi) / 2, LEAST_NOISE)


def _gap(logs: _Series, noise: float, least: float) -> float | None:
    """Return the commonest size of a move there and back, if any is as large as `least`."""
    moves = np.array(partition(logs / noise, 1)[1:-1], dtype=int)
    moves = moves[np.abs(np.diff(_levels(logs, moves))) >= least / 2]
    levels = _levels(logs, moves)
    there, back = levels[1:-1] - levels[:-2], levels[1:-1] - levels[2:]
    sizes = np.abs(there + back) / 2
    returns = (sizes >= least) & (np.abs(there - back) < sizes / 2)
    if not returns.any():
        return None
    # Longer and clearer visits weigh more, so that neither outliers nor noise outvote them.
    weights = np.minimum(np.diff(moves), 3) * np.minimum(sizes / least, 3)
    sizes, weights = sizes[returns], weights[returns]
    alike = np.abs(np.subtract.outer(sizes, sizes)) < np.maximum(3 * noise, sizes * _DRIFT_SHARE)
    commonest = alike[np.argmax(alike @ weights)]
    return float(np.average(sizes[commonest], weights=weights[commonest]))


def _levels(logs: _Series, moves: NDArray[np.int64]) -> _Series:
    return np.array([part.mean() for part in np.split(logs, moves)])


def _bases_and_speeds(logs: _Series, gap: float, noise: float) -> tuple[_Series, NDArray[np.bool_]]:
    """Find each run's base level, and whether it lies `gap` above it, by Viterbi's algorithm."""
    grid = noise * np.unique(np.round(np.concatenate([logs, logs - gap]) / noise)).astype(float)
    misfits = (logs[:, None, None] - np.array([grid, grid + gap])) / noise
    costs = np.minimum(misfits**2 / 2, _OUTLIER_COST)  # by run, speed and base
    for earlier, later in itertools.pairwise(costs):
        best = np.minimum(earlier, earlier.min(axis=1, keepdims=True) + _NEW_BASE_COST)
        later += np.minimum(best, best[::-1] + _FLIP_COST)
    path = [divmod(int(costs[-1].argmin()), len(grid))]
    flipped_at: set[int] = set()
    for earlier in costs[-2::-1]:
        speed, base = path[-1]
        moved = earlier + _NEW_BASE_COST
        # A third level one gap away makes a tie. Flips then go where there are others.
        moved[:, base] = earlier[:, base] + (-1e-6 if base in flipped_at else 1e-6)
        moved[1 - speed] += _FLIP_COST
        path.append(divmod(int(moved.argmin()), len(grid)))
        if path[-1] == (1 - speed, base):
            flipped_at.add(base)
    speeds, places = np.array(path[::-1]).T
    return grid[places], speeds == 1


def _stays(bases: _Series, slow: NDArray[np.bool_], gap: float) -> list[_Stay]:
    stepped = np.abs(np.diff(bases)) > gap / 3  # drift does not end a stay
    flipped = np.pad(np.diff(slow) & ~stepped, 1)
    edges = [0, *map(int, np.flatnonzero(stepped | np.diff(slow)) + 1), len(slow)]
    return [
        _Stay(start, end, bool(slow[start]), int(flipped[start]) + int(flipped[end]))
        for start, end in itertools.pairwise(edges)
    ]


def _are_bimodal(stays: list[_Stay]) -> NDArray[np.bool_]:
    """Mark the stays that flipping explains, or none if steps and outliers explain them better."""
    runs = np.array([stay.end - stay.start for stay in stays])
    flips = np.array([stay.flips for stay in stays])
    speeds = np.array([stay.slow for stay in stays], dtype=int)
    is_whole = flips == 2  # of any other stay, only the least length is known
    # A lone run may be an outlier: there and back count as one move.
    moves = flips.sum() / 2 - np.bincount(speeds, weights=is_whole & (runs == 1)).max()
    if moves < LEAST_MOVES:
        return np.zeros(len(stays), dtype=bool)
    are_alike = bool(
        runs[flips > 0].max() <= 2 * runs[is_whole].min(initial=runs.max()) + _SPARE_RUNS
    )
    # Three moves at unlike intervals are a slowdown, its fix and its return.
    if are_alike or flips.sum() == 2 * LEAST_MOVES:
        return np.asarray((flips > 0) & are_alike)
    rates = 1 / _MEAN_RUNS[:, speeds]  # by model and stay
    as_bimodal = rates * (runs - 1) - is_whole * np.log1p(-np.exp(-rates))
    # Among more stays, a long one is likelier to be chance.
    as_lasting = flips * (_LASTING_COST + math.log(len(stays))) + is_whole * np.log(runs)
    is_bimodal = (flips > 0) & ((as_bimodal < as_lasting) | (runs < _LEAST_LASTING_RUNS))
    # A stay that goes on and on must not pass for a flip by stretching the model to fit it.
    earlier = runs[:-1][(speeds == speeds[-1])[:-1]]
    is_bimodal[:, -1] &= runs[-1] < max(_LEAST_LASTING_RUNS, _LASTING_TIMES * earlier.max())
    model_costs = _BIMODAL_COST + _UNEQUAL_COST * (_MEAN_RUNS[:, 0] != _MEAN_RUNS[:, 1])
    totals = model_costs + np.where(is_bimodal, as_bimodal, as_lasting).sum(axis=1)
    is_likelier = totals.min() < _STEP_COST * moves
    return np.asarray(is_bimodal[totals.argmin()] & is_likelier, dtype=bool)


def _keeps_slow(bases: _Series, slow: NDArray[np.bool_], gap: float, start: int, end: int) -> bool:
    """Choose the speed that stands for some flips, so that only settling down makes a step."""
    share = float(slow[start:end].mean())
    if max(share, 1 - share) > _USUAL_SHARE:
        return share > 0.5
    levels, halfway = bases + gap * slow, bases + gap / 2
    if start > 0:
        return bool(levels[start - 1] > halfway[start])
    return end < len(levels) and bool(levels[end] < halfway[end - 1])
