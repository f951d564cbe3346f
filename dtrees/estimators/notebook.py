"""A fitted estimator in a notebook."""

from typing import Any

import jinja2

from dtrees.estimators.summary import figures_of, headline, summarise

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
{% if figures %}<table><tr><th style="text-align:left">Out of bag<th>
{% for name, value in figures.items() %}<tr><td style="text-align:left">{{ name }}<td>{{ value }}
{% endfor %}</table>{% endif %}
<details style="width:100%"><summary>Parameters</summary>
{% for name, value in summary.parameters.items() %}<code>{{ name }}={{ "%r"|format(value) }}</code>
{% endfor %}</details>
</div>"""


def summary_html(estimator: Any) -> str:
    summary = summarise(estimator)
    ranked = sorted(summary["importances"].items(), key=lambda pair: -pair[1])
    html = jinja2.Template(_TEMPLATE, autoescape=True).render(
        summary=summary,
        headline=headline(summary),
        ranked=ranked[:_MOST_FEATURES],
        n_more=len(ranked) - _MOST_FEATURES,
        figures=summary["oob_report"] and figures_of(summary["oob_report"], estimator._model),
    )
    # Jupyter would set the text between two dollar signs as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'
