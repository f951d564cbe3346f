"""The fit of an isolation forest. Only each tree's small sample leaves the blocks."""

import math
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from dtrees.errors import InputError, warn
from dtrees.families.forest.building import CollectionSettings
from dtrees.families.forest.resuming import resume_forest
from dtrees.families.isolation.model import IsolationModel
from dtrees.families.isolation.target import Anomalies
from dtrees.families.isolation.trees import Edges, Isolator
from dtrees.kernels import Array
from dtrees.model.fitted import Fit
from dtrees.runtime.adding import Each
from dtrees.runtime.runner import Runner
from dtrees.training.encoded import EncodedTable
from dtrees.training.finished import FinishedTrees
from dtrees.training.resuming import check_warm_start
from dtrees.training.scoring.sampling import drawn_rows
from dtrees.training.settings import count_candidates, total_weight
from dtrees.tree import Block

_USUAL_SAMPLES = 256
_WAVE_BYTES = 2**26  # of the samples that the client holds at a time
_MOST_SAMPLE_CELLS = 2**28
THRESHOLD_ROWS = 2**20


@dataclass(frozen=True, kw_only=True)
class IsolationSettings(CollectionSettings):
    max_samples: float | str
    max_features: float
    bootstrap: bool
    contamination: float | str


def fit_isolation(
    table: EncodedTable, runner: Runner, settings: IsolationSettings, earlier: IsolationModel | None
) -> Fit:
    schema, n_samples = table.schema, _count_samples(settings.max_samples, table.totals.n_rows)
    if n_samples > max(most := _MOST_SAMPLE_CELLS // len(schema.names), _USUAL_SAMPLES):
        raise InputError(
            f"max_samples={settings.max_samples} takes {n_samples:,} rows for each tree, and the "
            f"limit for {len(schema.names):,} columns is {most:,}. Lower it: small samples isolate "
            f"best, and the default is {_USUAL_SAMPLES}."
        )
    if earlier is not None and settings.store is None:  # a store checks all parameters itself
        check_warm_start(
            earlier, table, earlier.n_samples == n_samples, "bootstrap and max_samples"
        )
    n_features = count_candidates(settings.max_features, len(schema.names))
    shape = n_samples, n_features, bool(settings.bootstrap)
    isolator = Isolator(
        settings.seed, schema.layout, Edges(schema.edges, schema.edge_starts), *shape
    )
    parameters = {
        "isolation": shape,
        "n_codes": schema.layout.n_codes.tolist(),
        "n_rows": table.n_rows,
    }
    with runner.progress.stage("Growing trees", settings.n_estimators, grows_trees=True) as advance:
        table, seed, finished = resume_forest(
            settings, table, parameters, isolator.sampling, earlier, advance, runner
        )
        _grow(replace(isolator, seed=seed), table, finished, runner)
    origin = table.origin(seed, isolator.sampling)
    model = IsolationModel(
        schema, Anomalies(), finished.take(), origin, np.zeros(1), n_samples=n_samples
    )
    if settings.contamination != "auto":
        share = THRESHOLD_ROWS / table.totals.n_rows
        scores = np.concatenate(table.total(_scores, model, share, stage="Scoring"))
        threshold = -float(np.quantile(-scores, float(settings.contamination)))
        model = replace(model, target=Anomalies(threshold))
    strategy = "sharded" if len(table.blocks) > 1 else "replicated"
    return Fit(model, strategy if settings.strategy == "auto" else settings.strategy)


def _count_samples(chosen: float | str, n_rows: int) -> int:
    if isinstance(chosen, str):  # "auto"
        return min(_USUAL_SAMPLES, n_rows)
    if not isinstance(chosen, Integral):
        return max(1, int(chosen * n_rows))
    if int(chosen) > n_rows:
        warn(f"max_samples={chosen} is more than the {n_rows:,} rows, so each tree takes those.")
    return min(int(chosen), n_rows)


def _grow(isolator: Isolator, table: EncodedTable, finished: FinishedTrees, runner: Runner) -> None:
    size, shared = finished.batch_size(isolator.n_samples, runner.n_threads), runner.share(isolator)
    batches = finished.missing_batches(size)
    step = max(1, _WAVE_BYTES // (size * isolator.n_samples * (table.row_bytes + 8)))
    for wave in (batches[start : start + step] for start in range(0, len(batches), step)):
        samples = _samples(isolator, table, [index for batch in wave for index in batch])
        calls = [
            finished.saving(
                batch.start,
                (Isolator.build_many, shared, batch, [samples[at] for at in batch], table.n_rows),
            )
            for batch in wave
        ]
        runner.run(calls, lambda place, trees, own=wave: finished.add(own[place].start, trees))  # type: ignore[misc]


def _samples(isolator: Isolator, table: EncodedTable, indices: list[int]) -> dict[int, Any]:
    """Each tree's sample of codes.

    Rows arrive as a Poisson process, until a time that nearly always brings enough of them. For a
    tree that still lacks some, it runs again for longer.
    """
    n_samples, samples = isolator.n_samples, dict[int, Any]()
    until = (n_samples + 6 * math.sqrt(n_samples) + 20) / total_weight(table.totals, np.empty(0))
    light = replace(isolator, values=Edges(np.empty(0), np.empty(0)))
    while indices := [index for index in indices if index not in samples]:
        found = zip(indices, table.total(_draw, light, indices, until).items, strict=True)
        samples |= {index: one.codes for index, one in found if len(one.times) == n_samples}
        until *= 4
    return samples


def _draw(block: Block, isolator: Isolator, indices: list[int], until: float) -> Each:
    return Each([isolator.draw(block, index, until) for index in indices])


def _scores(block: Block, model: IsolationModel, share: float) -> list[Array]:
    return [model.outputs(block.codes[drawn_rows(block, share)])[:, 0]]
