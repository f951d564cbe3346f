"""The `dtrees` command. Each subcommand imports its work late, so that `--help` is quick."""

import sys
import warnings
from typing import Any

import click

import dtrees
from dtrees.cli.options import as_json, drops_missing_target, reads_data
from dtrees.errors import ClusterError, InputError, for_command, without_secrets

FAMILIES = {
    "forest": "RandomForest",
    "bagging": "BaggedTrees",
    "extra-trees": "ExtraTrees",
    "tree": "DecisionTree",
    "id3": "ID3",
    "c45": "C45",
    "chaid": "CHAID",
    "ctree": "ConditionalTree",
    "boosting": "GradientBoosting",
    "mars": "MARS",
}
_USER_MISTAKE, _CLUSTER_FAILURE = 2, 1


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(dtrees.__version__)
def commands() -> None:
    """Train tree ensembles, on this machine's threads or on a Dask cluster.

    DATA is files, folders, globs, zip archives or fsspec URLs: delimited text, Parquet, Arrow,
    JSON, ARFF, libsvm or Excel.
    """


@commands.command()
@click.option("--target", required=True, metavar="COLUMN", help="The column to predict.")
@click.option("--output", metavar="MODEL", help="Save the model to this file.")
@click.option("--model", "family", type=click.Choice(list(FAMILIES)), default="forest")
@click.option("--task", type=click.Choice(["classification", "regression"]))
@click.option("--trees", type=click.IntRange(1), help="How many to grow.  [default: 100]")
@click.option("--seed", type=click.IntRange(0), help="One seed gives one model.")
@click.option("--set", "settings", multiple=True, metavar="NAME=VALUE", help="Any parameter.")
@click.option("--ignore", multiple=True, metavar="COLUMN", help="No feature, such as an id.")
@click.option("--weight", metavar="COLUMN", help="The weight of each row.")
@click.option("--groups", metavar="COLUMN", help="Rows that stay together, as a customer's.")
@click.option("--report", metavar="PAGE.html", help="Write a page about the model.")
@drops_missing_target
@as_json
@reads_data
def fit(family: str, **options: Any) -> None:
    """Train a model, and print its out-of-bag score and importances."""
    from dtrees.cli import fitting

    fitting.fit(FAMILIES[family], **options)


@commands.command()
@click.argument("model")
@click.option(
    "--output", metavar="FILE", help="A .csv, .tsv or .parquet file.  [default: print CSV]"
)
@click.option("--proba", is_flag=True, help="Add the probability of each class.")
@click.option("--keep", multiple=True, metavar="COLUMN", help="Copy it to the output.")
@reads_data
def predict(**options: Any) -> None:
    """Write one prediction for each row, in order."""
    from dtrees.cli import using

    using.predict(**options)


@commands.command()
@click.argument("model")
@click.option("--target", metavar="COLUMN", help="If it is not named as in the fit.")
@drops_missing_target
@as_json
@reads_data
def evaluate(**options: Any) -> None:
    """Score a model on rows whose target is known."""
    from dtrees.cli import using

    using.evaluate(**options)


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
@click.option("--to", required=True, type=click.Choice(["onnx", "treelite"], case_sensitive=False))
@click.option("--output", required=True, metavar="FILE")
def export(**options: Any) -> None:
    """Write a model for another runtime."""
    from dtrees.cli import using

    using.export(**options)


def main() -> None:
    warnings.showwarning = _show_warning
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


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    click.echo(f"Warning: {for_command(message)}", err=True)
