"""A fitted estimator as plain values, for the command line, pages and notebooks."""

from typing import Any

import jinja2

from dtrees.estimators.fitted import Fitted
from dtrees.messages import listing
from dtrees.metrics.report import Metric, Report
from dtrees.model.base import Model

_MOST_FEATURES = 10
_TEMPLATE = """\
<div style="display:flex;flex-wrap:wrap;gap:0 2em;align-items:flex-start">
<p style="width:100%"><b>{{ summary.model }}</b> {{ headline }}</p>
<table><tr><th style="text-align:left">Feature<th style="text-align:left">Read as<th>Importance<th>
{% for name, share in ranked %}
<tr><td style="text-align:left">{{ name|truncate(40, true, "\u2026") }}
<td style="text-align:left">{{ summary.columns[name] }}<td>{{ "%.3f"|format(share) }}
<td><div style="background:#2a78b8;height:.8em;width:{{ "%.1f"|format(12 * share) }}em"></div>
{% endfor %}
{% if n_more > 0 %}<tr><td colspan="4" style="text-align:left">and {{ n_more }} more{% endif %}
</table>
{% if metrics %}<table><tr><th style="text-align:left">Out of bag<th>
{% for name, value in metrics.items() %}<tr><td style="text-align:left">{{ name }}<td>{{ value }}
{% endfor %}</table>{% endif %}
{% if summary.terms %}<details style="width:100%" open><summary>Terms</summary><table>
{% for row in summary.terms %}<tr>{% if "class" in row %}<td>{{ row["class"] }}{% endif %}
<td>{{ "%.6g"|format(row.coefficient) }}<td style="text-align:left">{{ row.term }}
{% endfor %}</table></details>{% endif %}
<details style="width:100%"><summary>Parameters</summary>
{% for name, value in summary.parameters.items() %}<code>{{ name }}={{ "%r"|format(value) }}</code>
{% endfor %}</details>
</div>"""


def summarise(estimator: Any) -> dict[str, Any]:
    fitted, report = Fitted(estimator), getattr(estimator, "oob_report_", None)
    model, names = fitted.model, fitted.model.schema.names
    watched, curves = fitted.learning_curves
    return {
        "model": type(estimator).__name__,
        "task": model.target.task,
        "target": model.origin.target_name,
        **({"targets": list(model.target.names)} if model.target.names else {}),
        "classes": model.target.labels.tolist() or None,
        "positive": _positive_in(model),
        "threshold": model.target.threshold,
        "calibrated": bool(model.target.calibration or model.intervals),
        "rows": model.origin.n_rows,
        "features": names,
        "columns": {name: _read_as(fitted, column) for column, name in enumerate(names)},
        "statistics": [names[column] for column in model.held_features],
        **model.sizes,
        "strategy": estimator.strategy_,
        "seed": model.origin.seed,
        "parameters": fitted.fit.parameters,
        **{name: fitted.details.get(name) for name in ("ccp_alpha", "terms", "gcv", "chosen")},
        "offset": model.offset_name,
        "watched": watched,
        "losses": {rows: float(curve[-1]) for rows, curve in curves.items()},
        "oob_score": report and report["score"],
        "oob_report": report,
        "importances": dict(zip(names, model.importances().tolist(), strict=True)),
    }


def _read_as(fitted: Fitted, column: int) -> str:
    has_statistics = column in fitted.model.held_features
    is_unused = column in fitted.fit.attributes.get("unused", ())
    notes = ", with statistics" * has_statistics + ", left out" * is_unused
    return fitted.model.schema.describe(column) + notes


def _positive_in(model: Model) -> Any:
    target = model.target
    return None if target.positive is None else target.labels.tolist()[target.positive]


def headline(summary: dict[str, Any], model: Model) -> str:
    """The line that follows the model's name: its target and its sizes."""
    counts = {"tree": summary["trees"]}
    if terms := summary["terms"]:
        counts = {"term": sum(row.get("class") == terms[0].get("class") for row in terms)}
    counts |= {"row": summary["rows"], "feature": len(summary["features"])}
    sizes = ", ".join(f"{count:,} {name}{'s' * (count != 1)}" for name, count in counts.items())
    target = f"of {summary['target']!r}" if summary["target"] else "of a target without a name"
    if "targets" in summary:
        target = f"of {listing(summary['targets'])}"
    elif not model.target.is_supervised:
        target = "without a target"
    if (offset := summary["offset"]) is not None:
        target += f" with the offset {offset!r}" if offset else " with an offset"
    notes = ", calibrated" * summary["calibrated"]
    if summary["threshold"] is not None:
        notes += f", threshold {summary['threshold']:.4g}"
    return f"{target}: {sizes}, strategy {summary['strategy']}, seed {summary['seed']}{notes}"


def _written(report: Report, metrics: dict[str, Metric]) -> dict[str, str]:
    return {
        one.title: f"{report[key]:,.0f}" if abs(report[key]) >= 1000 else f"{report[key]:#.4g}"
        for key, one in metrics.items()
        if report.get(key) is not None
    }


def metrics_by_target(report: Report, model: Model) -> list[list[str]]:
    """A table with its header, or nothing if there is a single target."""
    metrics, reports = model.target.parts[0].metrics, report.get("by_target", {})
    titles = [one.title for one in metrics.values()]
    written = {name: _written(own, metrics) for name, own in reports.items()}
    for name, own in reports.items():
        if own.get("positive") is not None:
            written[name]["positive class"] = str(own["positive"])
    titles += ["positive class"] * any("positive class" in own for own in written.values())
    rows = [[name, *(own.get(title, "-") for title in titles)] for name, own in written.items()]
    return [["Target", *titles], *rows] if rows else []


def metrics_of(report: Report, model: Model) -> dict[str, str]:
    """The metrics of a report, named and written for people."""
    metrics = _written(report, model.metrics)
    if (positive := _positive_in(model)) is not None:
        metrics["positive class"] = str(positive)
    if "threshold" in report:
        metrics["threshold"] = f"{report['threshold']:.4g}"
    if "precedes" in report:
        metrics["scored before"] = f"the present {report['precedes']}"
    if report.get("rows_without_overlap"):
        metrics["rows without overlap"] = f"{report['rows_without_overlap']:,}"
        metrics |= {"average effect": "undefined"} if report["average_effect"] is None else {}
    metrics["rows scored"] = f"{report['rows_scored']:,}"
    if report["rows_unscored"]:
        metrics["rows not scored"] = f"{report['rows_unscored']:,}"
    return metrics


def summary_html(estimator: Any) -> str:
    summary = summarise(estimator)
    ranked = sorted(summary["importances"].items(), key=lambda pair: -pair[1])
    html = jinja2.Template(_TEMPLATE, autoescape=True).render(
        summary=summary,
        headline=headline(summary, estimator._model),
        ranked=ranked[:_MOST_FEATURES],
        n_more=len(ranked) - _MOST_FEATURES,
        metrics=summary["oob_report"] and metrics_of(summary["oob_report"], estimator._model),
    )
    # Jupyter would set the text between two dollar signs as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'
