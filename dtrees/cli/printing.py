"""Results on standard output, for people or as JSON."""

import json
from collections.abc import Sequence
from typing import Any

import click
import pandas as pd

import dtrees
from dtrees.estimators.base import TreeEstimator
from dtrees.estimators.fitted import Fitted
from dtrees.estimators.summary import headline, metrics_by_target, metrics_of, summarise
from dtrees.estimators.tuning import Search
from dtrees.metrics.report import Report
from dtrees.model.base import Model
from dtrees.selection.validation import PERIOD

_MOST_ROWS = 30


def print_model(
    estimator: TreeEstimator, as_json: bool, held_out: dict[str, Report], in_full: bool = False
) -> None:
    summary, fitted = summarise(estimator), Fitted(estimator)
    if as_json:
        _print_json(summary | _as_json(held_out))
        return
    click.echo(f"{summary['model']} {headline(summary, fitted.model)}")
    if in_full:
        _print_table(["Parameter", "Value"], list(summary["parameters"].items()))
    if chosen := summary["chosen"]:
        cells = [[name, f"{x:.3g}" if isinstance(x, float) else x] for name, x in chosen.items()]
        _print_table(["Left at auto", "Value"], cells)
    if held := summary["statistics"]:
        click.echo(f"It holds the values of {', '.join(map(repr, held))}, with target statistics.")
    if summary["oob_report"] is not None:
        _print_report("Out of bag", summary["oob_report"], fitted.model)
    elif fitted.model.metrics and not held_out:
        click.echo(
            "It has no out-of-bag score. For a score, fit with --holdout or --cv, or run dtrees "
            "evaluate on other rows."
        )
    for title, report in held_out.items():
        _print_report(title.capitalize(), report, fitted.model)
    if summary["ccp_alpha"] is not None:
        _print_table(["Leaves", "ccp_alpha"], [(summary["leaves"], f"{summary['ccp_alpha']:.4g}")])
    if losses := [(name, f"{loss:.6g}") for name, loss in summary["losses"].items()]:
        title, details = summary["watched"], fitted.details
        if title == details.get("loss") and details["loss_is_halved"]:
            title += ", halved"
        _print_table([f"After {summary['rounds']:,} rounds", title], losses)
    if terms := summary["terms"]:
        cells = [[*(row | {"coefficient": f"{row['coefficient']:.6g}"}).values()] for row in terms]
        _print_table([name.title() for name in terms[0]], cells, None if in_full else _MOST_ROWS)
    ranked = sorted(summary["importances"].items(), key=lambda pair: -pair[1])
    rows = [(name, summary["columns"][name], f"{share:.4f}") for name, share in ranked]
    _print_table(["Feature", "Read as", "Importance"], rows, None if in_full else _MOST_ROWS)


def print_search(search: Search, as_json: bool, held_out: dict[str, Report]) -> None:
    results = as_records(search.results_)
    if as_json:
        found = {"best_params": search.best_params_, "best_score": search.best_score_}
        found |= {"scoring": search.scoring_, "results": results}
        _print_json(summarise(search.best_estimator_) | _as_json(held_out) | found)
        return
    print_model(search.best_estimator_, False, held_out)
    cells = [[x if x is None else _cell(x) for x in row.values()] for row in results]
    _print_table(list(search.results_.columns), cells, _MOST_ROWS)
    click.echo(f"Ranked by {search.scoring_}; --scoring chooses otherwise.")


def as_records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    """The rows as JSON can hold them, with None for NaN."""
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def _as_json(held_out: dict[str, Report]) -> dict[str, Report]:
    return {"validation": next(iter(held_out.values()))} if held_out else {}


def print_rules(estimator: TreeEstimator, as_json: bool) -> None:
    if as_json:
        _print_json({"nodes": as_records(dtrees.to_frame(estimator))})
        return
    n_trees = Fitted(estimator).with_trees("--rules").trees.n_trees
    for tree in range(n_trees):
        title = f"Tree {tree}\n" * (n_trees > 1)
        click.echo(title + dtrees.export_text(estimator, tree), nl=tree < n_trees - 1)


def print_evaluation(report: Report, model: Model, as_json: bool) -> None:
    if as_json:
        _print_json({"rows": report["rows_scored"], **report})
    else:
        _print_report("Metric", report, model)


def print_frame(table: pd.DataFrame, key: str, as_json: bool) -> None:
    """With its index as the first column. In JSON, its rows are a list under `key`."""
    rows = as_records(table.reset_index())
    if as_json:
        _print_json({key: rows})
    else:
        _print_table(list(rows[0]), [list(map(_cell, row.values())) for row in rows])


def _cell(value: object) -> object:
    return "-" if value is None else f"{value:.5g}" if isinstance(value, float) else value


def _print_json(value: dict[str, Any]) -> None:
    click.echo(json.dumps(value, allow_nan=False, default=str))


def _print_report(title: str, report: Report, model: Model) -> None:
    _print_table([title, "Value"], list(metrics_of(report, model).items()))
    if "folds" in report:
        _print_folds(report["folds"], model)
    if table := metrics_by_target(report, model):
        _print_table(table[0], table[1:], _MOST_ROWS)
    if "rows_by_class" in report:
        rows = [
            (
                label,
                f"{n_rows:,}" if isinstance(n_rows, int) else f"{n_rows:,.6g}",
                *(_share(report[key][label]) for key in ("precision", "recall")),
            )
            for label, n_rows in report["rows_by_class"].items()
        ]
        _print_table(["Class", "Rows", "Precision", "Recall"], rows, _MOST_ROWS)


def _print_folds(folds: list[Report], model: Model) -> None:
    """With --order, the earliest period comes first."""
    periods = [{name: str(fold[name]) for name in PERIOD if name in fold} for fold in folds]
    written = [
        period | metrics_of(fold, model) for period, fold in zip(periods, folds, strict=True)
    ]
    titles = list(dict.fromkeys(title for fold in written for title in fold))
    rows = [[n, *(fold.get(title, "-") for title in titles)] for n, fold in enumerate(written, 1)]
    _print_table(["Fold", *titles], rows, _MOST_ROWS)


def _share(value: float | None) -> str:
    return "-" if value is None else f"{value:.4f}"


def _print_table(
    header: Sequence[str], rows: Sequence[Sequence[object]], limit: int | None = None
) -> None:
    lines = [header, *([_printable(str(cell)) for cell in row] for row in rows[:limit])]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    click.echo()
    for line in lines:
        click.echo("  ".join(map(str.ljust, line, widths)).rstrip())
    if limit is not None and len(rows) > limit:
        click.echo(f"and {len(rows) - limit:,} more, which --json lists")


def _printable(text: str) -> str:
    """A line break or a terminal's escape code in a name stays text."""
    return text if text.isprintable() else repr(text)
