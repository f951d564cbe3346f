"""The `dtrees` command. Each subcommand imports its work late, so that `--help` is quick."""

import functools
import sys
import warnings
from typing import Any

import click

import dtrees
from dtrees.cli.options import FAMILIES, all_of, as_json, drops_missing_target, reads_data
from dtrees.errors import ClusterError, InputError
from dtrees.messages import for_command, without_secrets

_USER_MISTAKE, _CLUSTER_FAILURE = 2, 1


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(dtrees.__version__)
def commands() -> None:
    """Train tree ensembles, on this machine's threads or on a Dask cluster.

    DATA is files, folders, globs, zip archives or fsspec URLs: delimited text, Parquet, Arrow,
    JSON, ARFF, libsvm, Excel, Stata, SPSS or SAS. A - is standard input.
    """


class _TakesSeveralFiles(click.Command):
    """All the words after --validation are its files, as when a shell expands a glob."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        words: list[str] = []
        for word in args:
            if word.startswith("--validation="):
                words += word.split("=", 1)
                continue
            is_more = words[-2:-1] == ["--validation"] and not word.startswith("-")
            words += ["--validation", word] if is_more else [word]
        return super().parse_args(ctx, words)


_chooses_threshold = all_of(
    click.option(
        "--threshold",
        metavar="P",
        help="The probability from which to predict the positive class, or the metric that "
        "chooses it: balanced_accuracy, f1 or accuracy.",
    ),
    click.option(
        "--costs", metavar="false_negative=A,false_positive=B", help="Choose it by these instead."
    ),
)
_treated = all_of(
    click.option("--treatment", metavar="COLUMN", help="For a causal forest: 0 or 1, or a dose."),
    click.option(
        "--propensity", metavar="COLUMN", help="Or a number: its chance, if that is known."
    ),
)
_trains = all_of(
    click.option(
        "--target",
        "targets",
        multiple=True,
        metavar="COLUMN",
        help="To predict. Forests take several.",
    ),
    click.option(
        "--event", metavar="COLUMN", help="For survival: 1, or 0 if the time is censored."
    ),
    _treated,
    click.option("--treated", metavar="ARM", help="If the treatment has the names of two."),
    click.option("--output", metavar="MODEL", help="Save the model to this file."),
    click.option("--model", "family", type=click.Choice(list(FAMILIES)), default="forest"),
    click.option("--task", type=click.Choice(["classification", "regression"])),
    click.option(
        "--positive", metavar="LABEL", help="Of two classes, the one that scores describe."
    ),
    click.option(
        "--trees",
        type=click.IntRange(1),
        help="How many to grow.  [default: the model's own]",
    ),
    click.option("--seed", type=click.IntRange(0), help="One seed gives one model."),
    click.option("--set", "settings", multiple=True, metavar="NAME=VALUE", help="Any parameter."),
    click.option("--ignore", multiple=True, metavar="COLUMN", help="No feature, such as an id."),
    click.option("--weight", metavar="COLUMN", help="The weight of each row."),
    click.option("--groups", metavar="COLUMN", help="Rows that stay together, as a customer's."),
    click.option("--offset", metavar="COLUMN", help="Added to a booster's raw score."),
    click.option(
        "--holdout",
        type=click.FloatRange(0, 1, True, True),
        metavar="SHARE",
        help="Score on so many of the rows, and fit on the rest.",
    ),
    click.option("--validation", "files", multiple=True, metavar="DATA...", help="Score on these."),
    click.option("--cv", type=click.IntRange(2, 1000), metavar="FOLDS", help="Cross-validate."),
    click.option("--order", metavar="COLUMN", help="Score on later rows than were learnt from."),
    click.option("--gap", metavar="SPAN", help="Not learnt before each later period, as in 7D."),
    click.option("--window", metavar="SPAN", help="The longest to learn from before it."),
    click.option(
        "--calibrate", is_flag=True, help="Its probabilities, or for numbers give it intervals."
    ),
    _chooses_threshold,
    click.option("--store", metavar="FOLDER", help="Workers write a forest there, however large."),
    click.option("--report", metavar="PAGE.html", help="Write a page about the model."),
    drops_missing_target,
    as_json,
    reads_data,
)
_offset = click.option("--offset", metavar="COLUMN", help="Or a number.  [default: as in the fit]")
_keep = click.option("--keep", multiple=True, metavar="COLUMN", help="Copy it to the predictions.")
_threshold = click.option(
    "--threshold", type=click.FloatRange(0, 1), metavar="P", help="In place of the model's own."
)
_has_targets = all_of(
    click.argument("model"),
    click.option(
        "--target", "targets", multiple=True, metavar="COLUMN", help="If not as in the fit."
    ),
    click.option("--weight", metavar="COLUMN", help="The weight of each row."),
    _offset,
    drops_missing_target,
)
_writes_by_row = all_of(
    click.argument("model"),
    click.option(
        "--output", metavar="FILE", help="A .csv, .tsv or .parquet file.  [default: print CSV]"
    ),
    _keep,
    _offset,
    reads_data,
)


@commands.command(cls=_TakesSeveralFiles)
@click.option("--predictions", metavar="FILE", help="With --cv, write each row's out of fold.")
@_keep
@_trains
def fit(predictions: str | None, keep: tuple[str, ...], **options: Any) -> None:
    """Train a model, and print its scores and importances."""
    from dtrees.cli import fitting

    fitting.Training(**options, predictions=predictions, keep=keep).fit()


@commands.command(cls=_TakesSeveralFiles)
@click.option("--grid", required=True, multiple=True, metavar="NAME=A,B,...", help="Values to try.")
@click.option("--scoring", metavar="METRIC", help="To rank by.  [default: loss, brier or rmse]")
@_trains
def tune(grid: tuple[str, ...], scoring: str | None, **options: Any) -> None:
    """Try each combination of parameters, and keep the best model."""
    from dtrees.cli import fitting

    fitting.Training(**options).tune(grid, scoring)


@commands.command()
@click.option("--proba", is_flag=True, help="Add the probability of each class.")
@click.option("--times", metavar="A,B,...", help="Add the chance of survival to each.")
@click.option("--interval", type=float, metavar="SHARE", help="Add one that holds so many rows.")
@click.option("--quantiles", metavar="A,B,...", help="Add these, if the forest kept them.")
@_threshold
@_writes_by_row
def predict(**options: Any) -> None:
    """Write one prediction for each row, in order."""
    from dtrees.cli import using

    using.predict(**options)


@commands.command()
@_writes_by_row
def explain(**options: Any) -> None:
    """Write each row's SHAP values, in order."""
    from dtrees.cli import using

    using.explain(**options)


@commands.command()
@_has_targets
@click.option("--event", metavar="COLUMN", help="For survival, if not as in the fit.")
@_treated
@click.option("--groups", metavar="COLUMN", help="For a causal forest's standard errors.")
@click.option("--by", metavar="COLUMN", help="Score each of its values apart.")
@_threshold
@as_json
@reads_data
def evaluate(**options: Any) -> None:
    """Score a model on rows whose target is known."""
    from dtrees.cli import using

    using.evaluate(**options)


@commands.command()
@_has_targets
@click.option("--groups", metavar="COLUMN", help="Rows that stay together, as a customer's.")
@click.option("--output", metavar="MODEL", help="Save it there. A store changes in place.")
@_chooses_threshold
@as_json
@reads_data
def calibrate(**options: Any) -> None:
    """Calibrate a saved model on rows that it has not seen, such as the latest."""
    from dtrees.cli import using

    using.calibrate(**options)


@commands.command()
@click.argument("model")
@as_json
@reads_data
def drift(**options: Any) -> None:
    """Print how far each feature has moved from the training rows."""
    from dtrees.cli import using

    using.drift(**options)


@commands.command()
@click.argument("model")
@click.option("--rules", is_flag=True, help="Print the rules of its trees instead.")
@as_json
def describe(**options: Any) -> None:
    """Print a model's parameters, columns and out-of-bag scores."""
    from dtrees.cli import using

    using.describe(**options)


@commands.command()
@click.argument("model")
@click.option(
    "--to", required=True, type=click.Choice(["onnx", "sql", "treelite"], case_sensitive=False)
)
@click.option("--output", metavar="FILE", help="Without it, SQL is printed.")
@click.option("--raw", is_flag=True, help="ONNX: take the table's own columns.")
@click.option("--table", metavar="NAME", help="SQL: the table to read.")
@click.option("--dialect", metavar="NAME", help="SQL: the engine.  [default: duckdb]")
@_keep
@click.option("--interval", type=float, metavar="SHARE", help="Of a calibrated regressor: 0.9.")
def export(**options: Any) -> None:
    """Write a model for another runtime, or as a query."""
    from dtrees.cli import using

    using.export(**options)


@commands.command("compile")
@click.option(
    "--usual", is_flag=True, help="Only for random forests and boosters with their defaults."
)
def compile_kernels(usual: bool) -> None:
    """Fill the cache of kernels for every learner, so that no fit waits for the compiler."""
    from dtrees.cli import warm_up
    from dtrees.kernels.compiling import cache_root
    from dtrees.training.checkpoint import prepare_folder

    prepare_folder(cache_root(), "NUMBA_CACHE_DIR", "kernels")
    warm_up.run(warm_up.USUAL if usual else warm_up.ALL)
    click.echo(f"The kernels are in {cache_root()}.")


def main() -> None:
    warnings.showwarning = functools.partial(_show_warning, set())
    try:
        commands(prog_name="dtrees")
    except InputError as error:
        _fail(for_command(error), _USER_MISTAKE)
    except OSError as error:
        cause = f"{error.strerror}: {error.filename!r}" if error.filename else repr(error)
        _fail(f"{cause}. Check the path, and your rights to it.", _USER_MISTAKE)
    except ClusterError as error:
        _fail(for_command(error), _CLUSTER_FAILURE)


def _fail(message: str, status: int) -> None:
    click.echo(f"Error: {without_secrets(message)}", err=True)
    sys.exit(status)


def _show_warning(shown: set[str], message: Warning | str, *_: object, **__: object) -> None:
    """Print each distinct warning once, though every fold or candidate may give it."""
    if (text := for_command(message)) not in shown:
        shown.add(text)
        click.echo(f"Warning: {text}", err=True)
