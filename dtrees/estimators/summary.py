"""A fitted estimator as plain values, for the command line and for pages."""

from typing import Any

from dtrees.targets.scores import Report

_FIGURES = {
    "balanced_accuracy": "balanced accuracy",
    "roc_auc": "ROC AUC",
    "average_precision": "average precision",
    "log_loss": "log loss",
    "rmse": "root mean squared error",
    "mae": "mean absolute error",
    "pinball_loss": "pinball loss",
}


def summarise(estimator: Any) -> dict[str, Any]:
    model, report = estimator._model, getattr(estimator, "oob_report_", None)
    names = model.schema.names
    return {
        "model": type(estimator).__name__,
        "task": "classification" if model.n_classes else "regression",
        "target": model.origin.target,
        "classes": model.classes.tolist() if model.n_classes else None,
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


def figures_of(report: Report) -> dict[str, str]:
    """The single figures of a report, named and written for people."""
    has_classes = "confusion_matrix" in report
    names = {
        "score": "accuracy" if has_classes else "R\N{SUPERSCRIPT TWO}",
        "baseline": "accuracy of the commonest class"
        if has_classes
        else "R\N{SUPERSCRIPT TWO} of the mean",
        **_FIGURES,
    }
    figures = {
        name: f"{report[key]:,.0f}" if abs(report[key]) >= 1000 else f"{report[key]:#.4g}"
        for key, name in names.items()
        if report.get(key) is not None
    }
    figures["rows scored"] = f"{report['rows_scored']:,}"
    if report["rows_unscored"]:
        figures["rows not scored"] = f"{report['rows_unscored']:,}"
    return figures
