"""One self-contained HTML page about a fitted model."""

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
from dtrees.estimators.functions import evaluate as evaluate_estimator
from dtrees.estimators.functions import importance_table
from dtrees.estimators.glossary import documented
from dtrees.estimators.summary import headline, metrics_by_target, metrics_of, summarise
from dtrees.estimators.wrappers import Wrapper, estimator_in, is_calibrated, to_score
from dtrees.explain import charts, curve_charts, effects
from dtrees.explain.curve_charts import Scores
from dtrees.explain.dependence_chart import partial_dependence
from dtrees.explain.drawing import Axes
from dtrees.explain.qini_chart import qini
from dtrees.explain.survival_chart import survival
from dtrees.extras import import_extra
from dtrees.io.storage import Location
from dtrees.io.writing import PAGE, check_writable, replacing
from dtrees.metrics.curves import Curve
from dtrees.model.base import Model
from dtrees.model.survival_curves import GivesSurvival
from dtrees.runtime.runner import Runner
from dtrees.table.container_types import UserData, has_labels
from dtrees.table.containers import as_table
from dtrees.table.selection import labels_of
from dtrees.table.source import Source
from dtrees.table.survey.advice import without_levels
from dtrees.targets.naming import labelled
from dtrees.training.measuring import align
from dtrees.training.scoring.evaluation import evaluate
from dtrees.training.scoring.importance import permutation_importances
from dtrees.training.scoring.passes import Scorable
from dtrees.training.scoring.sampling import sample_predictions
from dtrees.training.scoring.training_rows import is_training_data

_TOP_FEATURES, _POINTS, _SAMPLED_ROWS = 6, 20, 2000
_REPEATS, _MOST_PERMUTED_CELLS = 3, 30_000_000
_OUT_OF_BAG = "out of bag"


@documented
def report(
    model: Any,
    path: Location,
    X: UserData = None,
    y: UserData = None,
    *,
    sample_weight: UserData = None,
    groups: UserData = None,
    offset: UserData = None,
    treatment: UserData = None,
    propensity: UserData = None,
) -> None:
    """Write an HTML page with the scores, importances, columns and warnings of a fit.

    If X and y are a forest's training rows, pass the fit's `sample_weight` and `groups` too, so
    that the scores stay out of bag. Scores on other rows, and partial dependence, are weighted.
    Permutation importance is left out past 30 million cells. It needs the extra `plot`.

    $parameters

    $example_with_classes
    >>> model = dtrees.RandomForestClassifier(random_state=0).fit(X, y)
    >>> dtrees.report(model, "page.html", X, y)
    """
    if X is None and y is not None:
        raise InputError("y needs its rows. Pass X too, or leave y out.")
    columns, scores = Columns(y, sample_weight, groups, offset), {}
    has_treatment = Fitted(estimator_in(model)).model.target.has_treatment
    if y is not None and (has_treatment or treatment is not None or propensity is not None):
        given = {"treatment": treatment, "propensity": propensity, "groups": groups}
        found = evaluate_estimator(model, X, y, sample_weight=sample_weight, **given)
        scores = {} if found == model.oob_report_ else {"on the given rows": Scores(found, {})}
    write_page(model, path, X, columns, scores)


class Columns(NamedTuple):
    y: UserData
    weights: UserData
    groups: UserData
    offset: UserData


def write_page(
    model: Any,
    path: Location,
    X: UserData,
    columns: Columns,
    held_out: dict[str, Scores],
    unseen: dict[str, Scorable] | None = None,
) -> None:
    """Write the report, with what the command has found on rows that it held out.

    `held_out` are scores to show, and `unseen` are rows for permutation importance. The key of
    each says which rows they are.
    """
    page = _Page(model, X, columns)
    check_report(path)
    if columns.y is not None and not page.fitted.model.target.has_treatment:
        page.add_given_rows()
    for title, rows in (unseen or {}).items():
        page.add_permutation_importance(page.fitted.model, rows, title)
    page.scores |= held_out
    page.add_plots_of_fit()
    html = page.render()
    with replacing(path, PAGE) as file:
        file.write(html.encode())


def check_report(path: Location) -> None:
    import_extra("matplotlib", "plot")
    check_writable(path, PAGE)


def scores_on(model: Model, rows: Scorable, runner: Runner) -> Scores:
    report = labelled(evaluate(model, rows, runner), model.target)
    return Scores(report, curve_charts.curves_on(model, rows, runner))


class _Page:
    """Collects the scores and pictures of a report, by their titles."""

    def __init__(self, model: Any, X: UserData, columns: Columns) -> None:
        self.model, self.X, self.columns = model, X, columns
        self.estimator: Any = estimator_in(model)
        self.fitted, self.summary = Fitted(self.estimator), summarise(self.estimator)
        self.is_wrapped = model is not self.estimator
        self.scores: dict[str, Scores] = {}
        self.pictures: dict[str, str] = {}
        if (oob_report := self.summary["oob_report"]) and not is_calibrated(model):
            self.scores[_OUT_OF_BAG] = Scores(oob_report, curve_charts.oob_curves(self.fitted.fit))

    def add_given_rows(self) -> None:
        """Add the scores and pictures of X and y. A forest's training rows stay out of bag."""
        model, source = to_score(self.model, self.X, *self.columns)
        with self.fitted.runner() as runner:
            source, is_training = align(source, runner.beside(source)), False
            if not self.is_wrapped:
                schema = self.fitted.with_whole_schema(source).schema
                model = replace(cast(Any, model), schema=schema)
                is_training = is_training_data(model, source, runner)
            is_oob = is_training and _OUT_OF_BAG in self.scores
            title = _OUT_OF_BAG if is_oob else self._title_of(source, is_training)
            if not is_oob:
                self.scores[title] = scores_on(model, source, runner)
            if model.predicts_one_column and not model.gives_probabilities:
                sample = sample_predictions(model, source, _SAMPLED_ROWS, is_oob, runner)
                self.pictures[f"Residuals {title}"] = _picture(charts.residuals, *sample.T[1:])
                scored = sample[~np.isnan(sample[:, 2])]
                if is_oob and len(scored):  # a fit keeps out-of-bag curves only for classes
                    self.scores[title].curves[None] = Curve.of_rows(*scored.T)
        if not self.is_wrapped:
            self.add_permutation_importance(model, source, title)

    def _title_of(self, source: Source, is_training: bool) -> str:
        title = "on the training rows, which flatters" if is_training else "on the given rows"
        if not is_training and source.n_rows == self.fitted.model.origin.n_rows:
            title += ", which may be the training rows"
        return f"{title}, by weight" if "weights" in source.columns else title

    def add_permutation_importance(self, model: Model, rows: Scorable, title: str) -> None:
        with self.fitted.runner() as runner:
            rows = align(rows, runner.beside(rows)) if isinstance(rows, Source) else rows
            if len(model.schema.names) * rows.n_rows > _MOST_PERMUTED_CELLS:
                return
            if title == _OUT_OF_BAG:
                y, weights, groups, _ = self.columns
                table = self.estimator.oob_permutation_importance(self.X, y, weights, groups=groups)
            else:
                found = permutation_importances(model, rows, _REPEATS, None, runner)
                table = importance_table(found, model.schema.names)
        self.pictures[f"Permutation importance {title}"] = _picture(charts.importances, table)

    def add_plots_of_fit(self) -> None:
        has_survival = isinstance(self.fitted.model, GivesSurvival) and not self.is_wrapped
        if has_survival and self.X is not None:
            self.pictures["Survival"] = _picture(survival, self.estimator, self.X)
        if self.summary["oob_report"] and self.summary["oob_report"].get("error_by_trees"):
            self.pictures["Out-of-bag error"] = _picture(charts.oob_curve, self.estimator)
        if self.summary["losses"]:
            self.pictures["Loss"] = _picture(charts.loss_curve, self.estimator)
        self.pictures["Importances"] = _picture(charts.importances, self.estimator)

    def _dependences(self, features: list[str]) -> dict[str, str]:
        """Pictures of the partial dependence on the first few of these features."""
        X, (y, weights, groups, offset) = self.X, self.columns
        if self.is_wrapped:  # its columns need not be the estimator's features
            X, _, weights, _ = Wrapper.of(self.model, offset).split(X, y, weights, groups)
            taken = labels_of(as_table(X)) if np.ndim(X) == 2 else []
            features = [name for name in features if name in taken and has_labels(X)] or taken
        if not (top := features[:_TOP_FEATURES]):
            return {}
        frames = effects.dependences(self.model, X, top, _POINTS, _SAMPLED_ROWS, weights, offset)
        return {means.index.name: _picture(partial_dependence, means) for means in frames}

    def render(self) -> str:
        model = self.fitted.model
        ranked = sorted(self.summary["importances"].items(), key=lambda pair: -pair[1])
        used = [name for name, share in ranked if share > 0]
        template = resources.files(__package__).joinpath("report.html").read_text("utf-8")
        return jinja2.Template(template, autoescape=True).render(
            summary=self.summary,
            model=model,
            wrapper=type(self.model).__name__ if self.is_wrapped else None,
            warnings=without_levels(self.fitted.fit.warnings, model.schema, model.thinned_schema()),
            scores=self.scores,
            pictures=_pictures_of(self.scores) | self.pictures,
            dependences={} if self.X is None else self._dependences(used),
            ranked=ranked,
            headline=headline(self.summary, model),
            metrics_of=metrics_of,
            metrics_by_target=metrics_by_target,
        )


def _pictures_of(scores: dict[str, Scores]) -> dict[str, str]:
    """The confusion matrix and the curves of the last scores that have any."""
    pictures = {}
    for rows, one in reversed(scores.items()):
        if "confusion_matrix" in one.report:
            pictures[f"Confusion {rows}"] = _picture(charts.confusion, one.report)
        if one.report.get("qini_curve"):
            pictures[f"Qini curve {rows}"] = _picture(qini, one.report)
        for title, plot in curve_charts.plots_for(one.curves).items():
            pictures[f"{title} {rows}"] = _picture(plot, one)
        if pictures:
            break
    return pictures


def _picture(draw: Callable[..., Axes], *arguments: Any) -> str:
    """A plot as the data URL of an SVG image, in which no script can run."""
    figure = import_extra("matplotlib.figure", "plot").Figure(layout="constrained")
    style = import_extra("matplotlib", "plot").rc_context({"svg.fonttype": "none"})
    with style, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser's fonts draw the text
        draw(*arguments, ax=figure)
        figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
