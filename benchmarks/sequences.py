"""Boosted hidden Markov models on malware, against their average and their best restart.

    python benchmarks/sequences.py DATA            plain, morphed and cold start, cross-validated
    python benchmarks/sequences.py DATA --speed    Baum-Welch against hmmlearn

DATA has the folders malicia-opcodes and malicia-api-calls, each with a file for each family and a
sample on each line.
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from joblib import Parallel, cpu_count, delayed
from scipy.sparse.csgraph import connected_components
from scipy.stats import sem
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import StratifiedGroupKFold

from reweigh import HMMBoostClassifier
from reweigh.hmm.baum_welch import Models, log_likelihoods, train
from reweigh.hmm.sequences import Tokens

N_FOLDS, FEWEST_GROUPS = 3, 10
DEAD_CODE, COLD_SIZES = (10, 50, 100), (5, 15, 25)
MODELS, MEASURES = ("average", "best", "boosted"), ("accuracy", "auc")

Samples = list[list[str]]


def read(folder: Path) -> tuple[Samples, np.ndarray]:
    lines = [
        (line.split(), file.stem)
        for file in sorted(folder.glob("*.txt"))
        for line in file.read_text().splitlines()
    ]
    return [tokens for tokens, _ in lines], np.array([family for _, family in lines])


def near_copies(samples: Samples) -> np.ndarray:
    """Group samples that share their first 200 tokens, or 90% of their runs of four tokens."""
    runs = CountVectorizer(
        analyzer=lambda s: zip(s, s[1:], s[2:], s[3:], strict=False), binary=True
    )
    has = runs.fit_transform(samples)
    shared = (has @ has.T).toarray()
    either = shared.diagonal() + shared.diagonal()[:, None] - shared
    _, opening = np.unique([" ".join(sample[:200]) for sample in samples], return_inverse=True)
    return connected_components((shared >= 0.9 * either) | (opening == opening[:, None]))[1]


def morphed(samples: Samples, y: np.ndarray, percent: int, random: np.random.Generator) -> Samples:
    """Lengthen each of the family's samples by a share, with ten blocks cut from the others."""
    donors = np.array([t for s in np.flatnonzero(~y) for t in samples[s]], object)

    def morph(sample: list[str]) -> list[str]:
        sample = list(sample)
        sizes = np.diff(np.linspace(0, len(sample) * percent / 100, 11).round().astype(int))
        for place, size in zip(
            np.sort(random.integers(len(sample) + 1, size=10))[::-1], sizes, strict=True
        ):
            sample[place:place] = donors.take(
                random.integers(len(donors)) + np.arange(size), mode="wrap"
            )
        return sample

    return [
        morph(sample) if is_family else sample for sample, is_family in zip(samples, y, strict=True)
    ]


def conditions(
    samples: Samples, y: np.ndarray, train: np.ndarray, test: np.ndarray, seed: int
) -> Iterator:
    """Yield a name, the training rows, their set and the test set. Dead code stays on its side."""
    random = np.random.default_rng(seed)

    def part(rows: np.ndarray) -> tuple[Samples, np.ndarray]:
        return [samples[row] for row in rows], y[rows]

    yield "plain", train, part(train), part(test)
    if y.dtype != bool:  # all the families at once
        return
    for percent in DEAD_CODE:
        both = ((morphed(*part(rows), percent, random), y[rows]) for rows in (train, test))
        yield f"morphed {percent}%", train, *both
    sides = [random.permutation(train[y[train] == side]) for side in (False, True)]
    for size in COLD_SIZES:
        rows = np.concatenate([side[:size] for side in sides])
        yield f"cold start {size}", rows, part(rows), part(test)


def cross_validate(samples: Samples, y: np.ndarray, groups: np.ndarray, options: dict) -> dict:
    """Give, for each condition, each measure and model in each fold."""
    found: dict[str, list] = {}
    folds = StratifiedGroupKFold(N_FOLDS, shuffle=True, random_state=0).split(samples, y, groups)
    for seed, (train_rows, test_rows) in enumerate(folds):
        for name, rows, training, test in conditions(samples, y, train_rows, test_rows, seed):
            model = HMMBoostClassifier(random_state=seed, **options)
            report = model.fit(*training, groups=groups[rows]).compare(*test)
            found.setdefault(name, []).append([report[m][key] for key in MEASURES for m in MODELS])
    return found


def print_table(title: str, rows: dict) -> None:
    """Give the means over the folds, and the standard error of the team's gain on the best."""
    heads = [f"{key}, {model}" for key in ("Accuracy", "AUC") for model in MODELS]
    print(f"\n| {title} | {' | '.join(heads)} |\n|{'---|' * 7}")
    for name, folds in rows.items():
        cells = [f"{value:.3f}" for value in np.mean(folds, axis=0)]
        for boosted in 2, 5:
            cells[boosted] += f" ± {sem([fold[boosted] - fold[boosted - 1] for fold in folds]):.3f}"
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def experiment(data: Path, options: dict) -> None:
    for name, against in ("malicia-opcodes", None), ("malicia-api-calls", "benign"):
        samples, families = read(data / name)
        groups, results = near_copies(samples), {}
        print(f"\n## {name}: each family against {against or 'the rest'}\n")
        for family in sorted(set(families) - {against}):
            (rows,) = ((families == family) | (families == against) | (not against)).nonzero()
            y = families[rows] == family
            n_groups = len(set(groups[rows][y]))
            facts = f"{family}: {y.sum()} of {len(y)} samples, in {n_groups} groups of near-copies"
            print(
                facts if n_groups >= FEWEST_GROUPS else f"{facts}; too few, so left out", flush=True
            )
            if n_groups >= FEWEST_GROUPS:
                results[family] = cross_validate(
                    [samples[r] for r in rows], y, groups[rows], options
                )
        for family, result in results.items():
            print_table(family, result)
        pooled = {key: np.vstack([each[key] for each in results.values()]) for key in result}
        print_table(f"Mean of {len(results)} families", pooled)
        if not against:
            at_once = {
                f"{n} restarts": cross_validate(
                    samples, families, groups, options | {"n_restarts": n}
                )["plain"]
                for n in (10, options["n_restarts"])
            }
            print_table("All families at once", at_once)


def peer_fit(start: Models, symbols: np.ndarray, lengths: np.ndarray, n_iter: int) -> tuple:
    """Train with hmmlearn's faster implementation."""
    from hmmlearn.hmm import CategoricalHMM

    _, n_states, n_symbols = start.emission.shape
    peer = CategoricalHMM(
        n_states, n_features=n_symbols, init_params="", n_iter=n_iter, tol=-np.inf
    )
    peer.set_params(implementation="scaling")
    peer.startprob_, peer.transmat_ = start.start[0], start.transition[0]
    peer.emissionprob_ = start.emission[0]
    peer.fit(symbols[:, None], lengths)
    parts = peer.startprob_, peer.transmat_, peer.emissionprob_
    return Models.of(*(part[None] for part in parts)).table[0], peer.score(
        symbols[:, None], lengths
    )


def speed(data: Path, n_iter: int = 50) -> None:
    """Give both libraries every core: hmmlearn a process for each, started before the clock."""
    samples, families = read(data / "malicia-opcodes")
    tokens = Tokens.read([samples[row] for row in np.flatnonzero(families == "zbot")[:30]])
    weight, n_cores = np.ones(30), cpu_count()
    sequences = tokens.encode(tokens.commonest(30, weight))
    n_tokens, n_peers = len(sequences.symbols), 8 * n_cores
    print(f"{n_tokens:,} opcodes, {n_iter} iterations; ns a token, model and iteration")
    for n_states in (2, 5):
        starts = Models.random(1000, n_states, 31, np.random.RandomState(0))
        for iterations in (1, n_iter):  # the first pass compiles, and starts the processes
            begun = time.perf_counter()
            ours, _ = train(starts, sequences, weight, iterations, n_threads=n_cores)
            between = time.perf_counter()
            peers = Parallel(n_cores)(
                delayed(peer_fit)(
                    Models(starts.table[[m]]), sequences.symbols, sequences.lengths, iterations
                )
                for m in range(n_peers)
            )
            seconds = np.array(
                [(between - begun) / 1000, (time.perf_counter() - between) / n_peers]
            )
        own, peer = seconds * 1e9 / n_tokens / n_iter
        tables, logs = zip(*peers, strict=True)
        found = log_likelihoods(ours, sequences).sum(axis=0)[:n_peers]
        print(
            f"{n_states} states: reweigh {own:.2f}, hmmlearn {peer:.1f}, {peer / own:.0f}x; "
            f"apart by {np.abs(ours.table[:n_peers] - tables).max():.0e} in parameters, "
            f"{np.abs(found - logs).max():.0e} in log likelihood"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--speed", action="store_true")
    parser.add_argument("--restarts", type=int, default=100)
    parser.add_argument("--max-tokens", type=int, default=5000, help="to train a class's models")
    parser.add_argument("--jobs", type=int)
    given = parser.parse_args()
    if given.speed:
        speed(given.data)
    else:  # accuracy and AUC need no calibration
        chosen = {
            "n_restarts": given.restarts,
            "max_tokens": given.max_tokens,
            "n_jobs": given.jobs,
        }
        experiment(given.data, chosen | {"n_states": 2, "max_symbols": 30, "calibration": None})
