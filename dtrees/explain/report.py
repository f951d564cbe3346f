"""One self-contained page about a fitted model."""

import base64
import io
import warnings
from collections.abc import Callable
from importlib import resources
from typing import Any

import jinja2

from dtrees.errors import InputError, import_extra
from dtrees.estimators.functions import checked
from dtrees.estimators.glossary import documented
from dtrees.estimators.summary import figures_of, headline, summarise
from dtrees.explain import charts, effects
from dtrees.model.io.storage import Location, check_writable, replacing
from dtrees.targets.target import Report
from dtrees.training.reading import align
from dtrees.training.scoring.evaluation import evaluate
from dtrees.training.scoring.oob_prediction import is_training_data
from dtrees.training.scoring.sampling import sample_predictions

_TOP_FEATURES, _POINTS, _SAMPLED_ROWS = 6, 20, 2000
_MOST_TABLE_ROWS = 500


@documented
def report(
    model: Any,
    path: Location,
    X: Any = None,
    y: Any = None,
    *,
    sample_weight: Any = None,
    groups: Any = None,
) -> None:
    """Write an HTML page with the scores, importances, columns and warnings of a fit.

    If X and y are a forest's training rows, pass the fit's `sample_weight` and `groups` too, so
    that the scores stay out of bag. Scores on other rows, and partial dependence, are weighted.
    It needs the extra `plot`.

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
    summary = summarise(checked(model))
    check_report(path)
    columns = None if y is None else (y, sample_weight, groups)
    reports, pictures = _scores(model, summary["oob_report"], X, columns)
    if summary["oob_report"]:
        pictures["Out-of-bag error"] = _picture(charts.oob_curve, model)
    if summary["losses"]:
        pictures["Loss"] = _picture(charts.loss_curve, model)
    pictures["Importances"] = _picture(charts.importances, model)

    ranked = sorted(summary["importances"].items(), key=lambda pair: -pair[1])
    top = [name for name, share in ranked[:_TOP_FEATURES] if share > 0]
    means = (
        []
        if X is None
        else effects.dependences(model, X, top, _POINTS, _SAMPLED_ROWS, sample_weight)
    )
    template = resources.files(__package__).joinpath("report.html").read_text("utf-8")
    page = jinja2.Template(template, autoescape=True).render(
        summary=summary,
        headline=headline(summary),
        warnings=model._fitted.warnings,
        reports=reports,
        figures={name: figures_of(one, model._model) for name, one in reports.items()},
        pictures=pictures,
        dependences={one.index.name: _picture(charts.partial_dependence, one) for one in means},
        ranked=ranked,
        most=_MOST_TABLE_ROWS,
    )
    with replacing(path) as file:
        file.write(page.encode())


def check_report(path: Location) -> None:
    import_extra("matplotlib", "plot")
    check_writable(path)


def _scores(
    model: Any, oob_report: Report | None, X: Any, columns: tuple[Any, ...] | None
) -> tuple[dict[str, Report], dict[str, str]]:
    """Reports by the rows that they are on, and a picture of the errors in the last one.

    `columns` are y, and any weights and groups of the fit.
    """
    fitted, pictures = model._model, {}
    reports = {"out of bag": oob_report} if oob_report else {}
    if columns is not None:
        source = model._source(X, *columns)
        with model._runner() as runner:
            source = align(source, runner.beside(source))
            is_known = is_training_data(fitted, source, runner)
            if not (is_out_of_bag := is_known and bool(oob_report)):
                rows = "on the training rows, which flatters" if is_known else "on the given rows"
                if not is_known and source.n_rows == fitted.origin.n_rows:
                    rows += ", which may be the training rows"
                rows += ", by weight" * ("weights" in source.columns)
                reports[rows] = fitted.target.labelled(evaluate(fitted, source, runner))
            if fitted.target.chart == "residuals":
                pairs = sample_predictions(fitted, source, _SAMPLED_ROWS, is_out_of_bag, runner)
                pictures[f"Residuals {[*reports][-1]}"] = _picture(charts.residuals, *pairs.T)
    if fitted.target.chart == "confusion" and reports:
        rows, last = [*reports.items()][-1]
        pictures[f"Confusion {rows}"] = _picture(charts.confusion, last)
    return reports, pictures


def _picture(draw: Callable[..., Any], *arguments: Any) -> str:
    """SVG as the address of an image, in which no script can run."""
    figure = import_extra("matplotlib.figure", "plot").Figure(layout="constrained")
    style = import_extra("matplotlib", "plot").rc_context({"svg.fonttype": "none"})
    with style, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser's fonts draw the text
        draw(*arguments, ax=figure)
        figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
