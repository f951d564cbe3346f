"""One self-contained page about a fitted model."""

import base64
import io
import warnings
from collections.abc import Callable
from dataclasses import replace
from importlib import resources
from typing import Any, NamedTuple, cast

import jinja2
import numpy as np

from dtrees.errors import InputError
from dtrees.estimators.fitted import Fitted
from dtrees.estimators.functions import importance_table
from dtrees.estimators.glossary import documented
from dtrees.estimators.summary import headline, metrics_by_target, metrics_of, summarise
from dtrees.estimators.wrappers import Wrapper, estimator_in, is_calibrated, to_score
from dtrees.explain import charts, curve_charts, effects
from dtrees.explain.survival_chart import survival
from dtrees.extras import import_extra
from dtrees.io.storage import Location
from dtrees.io.writing import PAGE, check_writable, replacing
from dtrees.metrics.curves import Curve
from dtrees.metrics.report import Report
from dtrees.model.base import Model
from dtrees.runtime.runner import Runner
from dtrees.table.container_types import has_labels
from dtrees.table.containers import as_table
from dtrees.table.selection import labels_of
from dtrees.table.source import Source
from dtrees.table.survey.advice import without_levels
from dtrees.training.reading import align
from dtrees.training.scoring.evaluation import Scorable, evaluate
from dtrees.training.scoring.importance import held_out_importances
from dtrees.training.scoring.oob_prediction import is_training_data
from dtrees.training.scoring.sampling import sample_predictions

_TOP_FEATURES, _POINTS, _SAMPLED_ROWS = 6, 20, 2000
_MOST_TABLE_ROWS = 500
_REPEATS, _MOST_PERMUTED_CELLS = 3, 30_000_000
_WRAPPED = (
    "Scores on given rows and partial dependence are of the whole {}. All else is of the {} in it, "
    "or of the first if it has several."
)


@documented
def report(
    model: Any,
    path: Location,
    X: Any = None,
    y: Any = None,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    offset: Any = None,
) -> None:
    """Write an HTML page with the scores, importances, columns and warnings of a fit.

    If X and y are a forest's training rows, pass the fit's `sample_weight` and `groups` too, so
    that the scores stay out of bag. Scores on other rows, and partial dependence, are weighted.
    Permutation importance is left out past 30 million cells. It needs the extra `plot`.

    $parameters

    Examples
    --------
    >>> import dtrees
    >>> X, y = [[0], [1], [2], [3]] * 10, ["low", "low", "high", "high"] * 10
    >>> model = dtrees.RandomForestClassifier(random_state=0).fit(X, y)
    >>> dtrees.report(model, "page.html", X, y)
    """
    if X is None and y is not None:
        raise InputError("y needs its rows. Pass X too, or leave y out.")
    write_page(model, path, X, Columns(y, sample_weight, groups, offset), {})


class Columns(NamedTuple):
    y: Any
    weights: Any
    groups: Any
    offset: Any


class Scores(NamedTuple):
    report: Report
    curves: curve_charts.Curves


def write_page(
    model: Any,
    path: Location,
    X: Any,
    columns: Columns,
    held_out: dict[str, Scores],
    unseen: dict[str, Scorable] | None = None,
) -> None:
    """`held_out` are scores that are known already, by the rows that they are on.

    `unseen` are rows to draw the permutation importance on, likewise.
    """
    estimator = estimator_in(model)
    summary = summarise(estimator)
    schemas = Fitted(estimator).model.schema, Fitted(estimator).model.thinned_schema()
    notes = without_levels(Fitted(estimator).fit.warnings, *schemas)
    check_report(path)
    scores, pictures = {}, dict[str, str]()
    if summary["oob_report"] and not is_calibrated(model):
        scores["out of bag"] = Scores(
            summary["oob_report"], curve_charts.stored_curves(Fitted(estimator).fit)
        )
    if columns.y is not None:
        _add_given_rows(model, X, columns, scores, pictures)
    for title, rows in (unseen or {}).items():
        pictures |= _permutation_picture(estimator, Fitted(estimator).model, rows, title)
    scores |= held_out
    pictures = _pictures_of(scores) | pictures
    if X is not None and model is estimator and Fitted(estimator).model.target.chart == "survival":
        pictures["Survival"] = _picture(survival, estimator, X)
    if summary["oob_report"] and summary["oob_report"]["error_by_trees"]:
        pictures["Out-of-bag error"] = _picture(charts.oob_curve, estimator)
    if summary["losses"]:
        pictures["Loss"] = _picture(charts.loss_curve, estimator)
    pictures["Importances"] = _picture(charts.importances, estimator)
    ranked = sorted(summary["importances"].items(), key=lambda pair: -pair[1])
    top, means = [name for name, share in ranked if share > 0], []
    if model is not estimator:
        notes.append(_WRAPPED.format(type(model).__name__, type(estimator).__name__))
    if X is not None and model is not estimator:
        X, _, weights, _ = Wrapper.of(model, columns.offset).split(X, *columns[:3])
        columns = columns._replace(weights=weights)
        taken = labels_of(as_table(X)) if np.ndim(X) == 2 else []
        top = [name for name in top if name in taken and has_labels(X)] or taken
    if X is not None and top:
        sizes = _POINTS, _SAMPLED_ROWS
        means = effects.dependences(
            model, X, top[:_TOP_FEATURES], *sizes, columns.weights, columns.offset
        )
    template = resources.files(__package__).joinpath("report.html").read_text("utf-8")
    page = jinja2.Template(template, autoescape=True).render(
        summary=summary,
        headline=headline(summary),
        warnings=notes,
        reports={rows: one.report for rows, one in scores.items()},
        metrics={
            rows: metrics_of(one.report, Fitted(estimator).model) for rows, one in scores.items()
        },
        by_target={
            rows: metrics_by_target(one.report, Fitted(estimator).model)
            for rows, one in scores.items()
        },
        has_scores=bool(Fitted(estimator).model.metrics),
        pictures=pictures,
        dependences={one.index.name: _picture(charts.partial_dependence, one) for one in means},
        ranked=ranked,
        most=_MOST_TABLE_ROWS,
    )
    with replacing(path, PAGE) as file:
        file.write(page.encode())


def check_report(path: Location) -> None:
    import_extra("matplotlib", "plot")
    check_writable(path, PAGE)


def _add_given_rows(
    model: Any, X: Any, columns: Columns, scores: dict[str, Scores], pictures: dict[str, str]
) -> None:
    """Their scores, unless those out of bag are on them, and the pictures that need rows."""
    estimator, (fitted, source) = estimator_in(model), to_score(model, X, *columns)
    with Fitted(estimator).runner() as runner:
        source = align(source, runner.beside(source))
        if model is estimator:
            fitted = replace(
                cast(Any, fitted), schema=Fitted(estimator).with_whole_schema(source).schema
            )
        is_known = model is estimator and is_training_data(fitted, source, runner)
        rows = "out of bag"
        if not (is_out_of_bag := is_known and rows in scores):
            rows = "on the training rows, which flatters" if is_known else "on the given rows"
            if not is_known and source.n_rows == Fitted(estimator).model.origin.n_rows:
                rows += ", which may be the training rows"
            rows += ", by weight" * ("weights" in source.columns)
            scores[rows] = scores_on(fitted, source, runner)
        if fitted.target.chart == "residuals":
            sample = sample_predictions(fitted, source, _SAMPLED_ROWS, is_out_of_bag, runner)
            pictures[f"Residuals {rows}"] = _picture(charts.residuals, *sample.T[1:])
            if is_out_of_bag and len(sample := sample[~np.isnan(sample[:, 2])]):
                scores[rows] = Scores(scores[rows].report, {None: Curve.of_rows(*sample.T)})
    if model is estimator and not is_out_of_bag:
        pictures |= _permutation_picture(estimator, fitted, source, rows)
    elif model is estimator and _can_permute(fitted, source):
        rises = model.oob_permutation_importance(X, *columns[:2], groups=columns.groups)
        pictures[f"Permutation importance {rows}"] = _picture(charts.importances, rises)


def _permutation_picture(
    estimator: Any, model: Model, rows: Scorable, title: str
) -> dict[str, str]:
    with Fitted(estimator).runner() as runner:
        rows = align(rows, runner.beside(rows)) if isinstance(rows, Source) else rows
        if not _can_permute(model, rows):
            return {}
        found = held_out_importances(model, rows, _REPEATS, None, runner)
    rises = importance_table(found, model.schema.names)
    return {f"Permutation importance {title}": _picture(charts.importances, rises)}


def _can_permute(model: Model, rows: Scorable) -> bool:
    return len(model.schema.names) * rows.n_rows <= _MOST_PERMUTED_CELLS


def scores_on(model: Model, rows: Scorable, runner: Runner) -> Scores:
    report = model.target.labelled(evaluate(model, rows, runner))
    return Scores(report, curve_charts.curves_on(model, rows, runner))


def _pictures_of(scores: dict[str, Scores]) -> dict[str, str]:
    """Of the last scores that have more than single figures."""
    pictures = {}
    detailed = [
        (rows, one)
        for rows, one in scores.items()
        if one.curves or "confusion_matrix" in one.report
    ]
    for rows, (report, curves) in detailed[-1:]:
        if "confusion_matrix" in report:
            pictures[f"Confusion {rows}"] = _picture(charts.confusion, report)
        draws = {"Calibration": curve_charts.draw_calibration}
        if None not in curves:
            draws = {
                "ROC": curve_charts.draw_roc,
                "Precision and recall": curve_charts.draw_precision_recall,
            } | draws
        if curve_charts.has_lift(curves):
            draws["Lift"] = curve_charts.draw_lift
        for title, draw in draws.items() if curves else ():
            pictures[f"{title} {rows}"] = _picture(draw, curves)
    return pictures


def _picture(draw: Callable[..., Any], *arguments: Any) -> str:
    """SVG as the address of an image, in which no script can run."""
    figure = import_extra("matplotlib.figure", "plot").Figure(layout="constrained")
    style = import_extra("matplotlib", "plot").rc_context({"svg.fonttype": "none"})
    with style, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser's fonts draw the text
        draw(*arguments, ax=figure)
        figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
