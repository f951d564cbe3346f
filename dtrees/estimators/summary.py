"""A fitted estimator as plain values, for the command line and for pages."""

from typing import Any

from dtrees.model.ensemble import Ensemble
from dtrees.targets.target import Report


def summarise(estimator: Any) -> dict[str, Any]:
    model, report = estimator._model, getattr(estimator, "oob_report_", None)
    names = model.schema.names
    return {
        "model": type(estimator).__name__,
        "task": model.target.task,
        "target": model.origin.target_name,
        "classes": model.target.labels.tolist() or None,
        "rows": model.origin.n_rows,
        "features": names,
        "columns": {name: model.schema.describe(column) for column, name in enumerate(names)},
        "trees": model.trees.n_trees,
        "strategy": estimator.strategy_,
        "seed": model.origin.seed,
        "parameters": estimator._fitted.parameters,
        "leaves": len(model.trees.leaf_weights),
        "ccp_alpha": getattr(estimator, "ccp_alpha_", None),
        "rounds": model.n_rounds,
        "losses": {
            name: -float(scores[-1])
            for name in ("train", "validation")
            if len(scores := getattr(estimator, f"{name}_score_", []))
        },
        "oob_score": report and report["score"],
        "oob_report": report,
        "importances": dict(zip(names, estimator.feature_importances_.tolist(), strict=True)),
    }


def headline(summary: dict[str, Any]) -> str:
    """What follows the model's name."""
    counts = {"tree": summary["trees"], "row": summary["rows"], "feature": len(summary["features"])}
    sizes = ", ".join(f"{count:,} {name}{'s' * (count != 1)}" for name, count in counts.items())
    target = f"of {summary['target']!r}" if summary["target"] else "of a target without a name"
    return f"{target}: {sizes}, strategy {summary['strategy']}, seed {summary['seed']}"


def figures_of(report: Report, model: Ensemble) -> dict[str, str]:
    """The single figures of a report, named and written for people."""
    figures = {
        one.title: f"{report[key]:,.0f}" if abs(report[key]) >= 1000 else f"{report[key]:#.4g}"
        for key, one in model.figures.items()
        if report.get(key) is not None
    }
    figures["rows scored"] = f"{report['rows_scored']:,}"
    if report["rows_unscored"]:
        figures["rows not scored"] = f"{report['rows_unscored']:,}"
    return figures
