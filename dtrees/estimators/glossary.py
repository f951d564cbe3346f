"""The text of every public parameter and fitted attribute, written once.

`documented` puts these entries in place of `$parameters` and `$attributes` in a docstring, in the
order and with the defaults of the real signature. An entry with a bare name applies everywhere.
`Class.name` applies to that class and its subclasses, `module.name` to that module, and
`module.function.name` to that function. The most specific entry wins. A class lists all the
attributes of its bases. A family's own entries are in the docstring of its estimators' module.

Arguments
=========
X : DataFrame, array or sparse matrix
    The input rows: a pandas, Dask or Polars DataFrame, an Arrow table, an xarray Dataset, a NumPy
    or Dask array, a SciPy sparse matrix, or records as dicts. Text, dates and missing values need
    no preprocessing. A fitted model matches columns by name, if they have names.
y : array-like or str
    The target of each row, paired by position, or the name of a column of X, which is then not a
    feature. Forests and decision trees also take multi-output targets, as a table or a list of
    names.
isolation.y : None
    Ignored.
isolation.sample_weight : array-like or str
    Each row's relative chance of being drawn, by position, or the name of a column of X.
times : float, list of float or None
    The times at which to evaluate the curves, in the unit of the training times. None means
    `times_`.
survival_chart.X : DataFrame, array or sparse matrix
    Up to ten rows get a curve each. With more, the rows at five quantiles of the risk are drawn.
survival.score.sample_weight : array-like or str
    The weight of each row, as values or a column's name. A pair of rows has the product of their
    weights.
supervised.score.sample_weight : array-like or str
    The weight of each row in the score, as values or a column's name.
sample_weight : array-like or str
    The weight of each row, as values or a column's name. Rows of zero weight are left out. In a
    bootstrap without groups, a weight sets the row's chance of being drawn. Weights with a mean
    below 1 are treated as if scaled to a mean of 1.
groups : array-like or str
    The group of each row, as values or a column's name. The rows of one group, such as a
    customer's, are all in or all out of a bag, a fold or a validation set.
keep : str or list of str
    Columns of X, such as ids, to copy to the result. It is then a DataFrame that starts with them.
X_val : DataFrame, array or sparse matrix
    Validation rows, which give `validation_score_`. They stop the fit only with `early_stopping`.
y_val : array-like or str
    The targets of `X_val`. If y names a column, the default is that column of `X_val`.
sample_weight_val : array-like or str
    The weights of the rows of `X_val`.
offset : array-like, str or float
    Boosters only: a term added to each row's raw score, such as the logarithm of an exposure. Pass
    a value for each row, a column's name, or one number for all rows. None means the column that
    `fit` was given.
boosting.fit.offset : array-like or str
    A term added to each row's raw score, such as the logarithm of an exposure, as values or a
    column's name. A named column is read by `predict` too.
tuning.offset : array-like or str
    Boosters only: as in their `fit`.
validation.offset : array-like or str
    Boosters only: as in their `fit`.
out_of_fold.offset : array-like or str
    Boosters only: as in their `fit`.
offset_val : array-like or str
    The offsets of the validation rows. If `offset` names a column, the default is that column.
cv : int or splitter
    The number of folds, or for rows in memory a splitter of scikit-learn. `tune` ranks the
    candidates by their mean over the folds, and refits the best on all rows.
order : str or array-like
    A column of dates or numbers that orders the rows in time. It stays a feature. The rows are cut
    into one period more than there are folds, and each fold is scored on one period after training
    on all earlier ones.
gap : str, Timedelta, float or None
    With `order`, the span before each scored period that its fit leaves out, as in "7D", or a
    number if `order` has numbers.
window : str, Timedelta, float or None
    With `order`, the longest span that a fit learns from. None means all earlier rows.
method : {"predict", "predict_proba", "decision_function"}
    The estimator's method whose result is wanted.
by : str or array-like
    A column of at most 1,000 distinct values, such as a region, each of which is scored apart.
coverage : float
    The share of the rows that their intervals should hold, between 0 and 1.
functions.coverage : float or None
    That of the results `low` and `high`, which a calibrated regressor has. None means 0.9.
raw : bool
    Whether it has an input for each of the table's columns, under its name: text as strings, where
    "" is missing, and all else as doubles, with NaN where missing and dates as seconds since 1970.
    Otherwise it takes one float64 matrix, which its metadata entry `dtrees` describes.
table : str, or tuple of str
    The table or view to read. Dots divide a name into its parts, and a tuple gives the parts.
dialect : {"duckdb", "sqlite", "postgres", "spark", "bigquery", "snowflake"}
    The engine that will run the query.
functions.keep : str or list of str
    Columns of the table, such as ids, to copy to the result. An engine may reorder the rows.
mlflow.path : str or path-like
    A local folder that is empty or does not exist.
mlflow.name : str
    The name of the logged model.
signature : mlflow.models.ModelSignature or None
    None gives one that requires each of the model's columns, of any type and with any nulls.
input_example : DataFrame or None
    A few rows to keep with the model, for its users to see.
pip_requirements : list of str or None
    What a server must install. None means this release of dtrees, and MLflow.
extra_pip_requirements : list of str or None
    What it must install besides.
metadata : dict or None
    Anything else to keep in the file MLmodel.
mlflow_model : mlflow.models.Model or None
    The description to which the flavour is added. MLflow passes it.
mlflow.options : dict
    Further arguments of `save_model` or of MLflow's logging, such as `registered_model_name`.
model_uri : str
    A folder or an MLflow URI, such as "models:/churn/1".
treatment : array-like, str or None
    A causal forest only: as in its `fit`. None means the column that the fit had.
propensity : float, array-like, str or None
    A causal forest only: as in its `fit`. None means the column or the number that the fit had.
functions.evaluate.groups : array-like or str
    A causal forest only: the groups that its standard errors count.
qini_chart.model : estimator or dict
    A fitted causal forest, or its report, as from `dtrees.evaluate`.
qini_chart.X : DataFrame, array or sparse matrix
    Rows of another experiment, or held-out ones. None uses the training rows, out of bag.
qini_chart.columns : dict
    Further arguments of `dtrees.evaluate`, such as `treatment`.
costs : dict or None
    The cost of each outcome, as in {"false_negative": 10, "false_positive": 1}. An error that is
    left out costs 1, and "true_positive" and "true_negative" cost 0.
deciding.scoring : {"balanced_accuracy", "f1", "accuracy"}
    The metric to make as high as it can be, if there are no `costs`.
deciding.sample_weight : array-like or str
    The weight of each row, as values or a column's name.
deciding.groups : array-like or str
    The group of each row, as values or a column's name. Intervals then hold for new groups.
rounds : int
    The number of rounds to keep, from 1 to `n_iter_`.
functions.permutation_importance.scoring : str or None
    The metric whose worsening is measured: a key of the result of `dtrees.evaluate`, such as "loss"
    or "accuracy". None means the ROC AUC for classifiers, as it suits rare classes, the mean
    squared error for regressors, and the concordance for survival.
forests.oob_permutation_importance.scoring : str or None
    As in `dtrees.permutation_importance`. None means the ROC AUC for classifiers, the mean squared
    error for regressors, and the concordance for survival.
n_repeats : int
    The number of times that each feature is permuted.
as_frame : bool
    Whether to return a DataFrame, with a column for each feature, or for each class and feature.
functions.evaluate.sample_weight : array-like or str
    The weight of each row in every metric, as values or a column's name.
functions.permutation_importance.sample_weight : array-like or str
    The weight of each row in the metric, as values or a column's name.
curve_charts.sample_weight : array-like or str
    The weight of each row, as values or a column's name.
curve_charts.X : DataFrame, array or sparse matrix
    Held-out rows. None uses a forest's out-of-bag predictions for its training rows.
attributions.shap.y : None
    Ignored.
functions.evaluate.model : estimator
    A fitted dtrees estimator, or a scikit-learn pipeline or calibrated model that wraps one.
quantiles : float or list of float
    The quantiles to predict, each from 0 to 1.
model : estimator
    A fitted dtrees estimator.
estimator : estimator
    A dtrees estimator whose parameters are used. It is not changed.
path : str or path-like
    The file, as a local path or an fsspec URL.
grid : dict of lists, or a list of those
    The values to try, by parameter name.
scoring : str
    The metric to rank by: "score" (or "accuracy", "r2"), "balanced_accuracy", "roc_auc",
    "average_precision", "log_loss", "brier", "rmse", "mae", "concordance" or a booster's own
    "loss". None means "loss" for boosters, "brier" for other classifiers, "rmse" for other
    regressors and "concordance" for survival.
validation : tuple
    (X, y) or (X, y, weights) on which to score. With neither this nor `cv`, scores are out of bag,
    which needs a forest with `bootstrap=True`.
name : str
    The job's name on the cluster.
jobs.submit.name : str
    A name that no other job on the cluster has. None generates one.
others : dict
    Further arguments of the estimator's `fit`, such as `X_val`.
timeout : float
    The longest time to wait, in seconds. None sets no limit.
feature : str, int or tuple
    The name of a feature, or its position among the features, or a pair of those.
n_points : int
    The maximum number of values of the feature to try, at least 2.
max_rows : int
    A longer X is sampled to about this many rows. The sample does not depend on the partitions.
tree : int
    The index of the tree, from 0. A negative one counts from the end.
max_depth : int or None
    The maximum number of splits to show on a path from the root. None shows all.
tree_table.tree : int or None
    The index of a tree, from 0. None means all trees.
feature_names : list of str, or dict
    A name to show for each feature, in place of its name in the fit.
class_names : list of str, or dict
    A name to show for each of `classes_`.
details : bool
    Whether each node also shows its impurity, its gain or p-value, and the count of each class.
top : int
    The maximum number of features to show.
ax : matplotlib.axes.Axes
    The axes to draw on. None makes a new figure.
report.X : DataFrame, array or sparse matrix
    Rows on which to compute the partial dependence of the six most important features.
report.y : array-like or str
    The targets of X, or the name of their column. With them, the page has the scores on X too.
charts.X : DataFrame, array or sparse matrix
    The rows to compute from, when the first argument is an estimator.
charts.importances.model : estimator or DataFrame
    A fitted estimator, or the result of `permutation_importance` or `oob_permutation_importance`.
charts.confusion.model : estimator or dict
    A fitted classifier, or a report, as from `dtrees.evaluate`.
charts.pruning_path.path : Bunch or estimator
    The result of `cost_complexity_pruning_path`, or a single tree.

All estimators
==============
max_bins : int
    The maximum number of bins for a column, from 2 to 65,535. A column with at most this many
    distinct values has a bin for each. If a category has more levels, the rarest share one bin.
    Up to 255, a forest searches its small nodes in fewer bins; above that, every node exactly.
categorical_features : str, list or None
    Columns to treat as categories, besides text and unordered categoricals: names, positions or a
    mask. A split may send any subset of their levels left.
date_parts : bool, str or list
    Date columns, or with True all date features, whose hour, weekday (Monday is 0), day and month
    become the features `<column>.hour` and so on, in the time zone of the training data.
monotonic_cst : array-like, dict or None
    For each feature, or by name: 1 if the prediction may only rise with it, -1 if it may only fall,
    and 0 for no constraint. For two classes, it constrains the probability of the second. Missing
    values are not constrained.
missing_target : {"error", "drop"}
    Whether a missing target raises an error, or its row is left out of the fit or the score.
ignore : str, list or None
    Columns of X that are not features, such as ids, by name or position.
strategy : {"auto", "replicated", "sharded"}
    How a cluster shares the work. "replicated" needs all encoded rows to fit on one worker, and
    "sharded" spreads them over the workers. Both give the same model. "auto" chooses by memory.
random_state : int, NumPy generator or None
    The seed. One seed gives one model, bit for bit, on threads and on any Dask cluster. None or a
    generator draws a seed, which `seed_` records.
n_jobs : int or None
    The number of threads in this process. None means all cores, or one inside a Dask task. -1 means
    all cores, -2 all but one, and so on.
verbose : int or None
    None shows a progress bar on a terminal or in a notebook, once a fit runs past a second. 0 is
    silent, and 1 always shows it.
TreeEstimator.max_depth : int or None
    The maximum number of splits from the root to a leaf. None sets no limit.
min_samples_leaf : int or float
    The minimum number of rows in a leaf. A float is a fraction of the table's rows.
max_features : int, float, {"sqrt", "log2"} or None
    The number of columns that a split tries: a count, a fraction, "sqrt" or "log2" of the number of
    columns, or None for all.
max_leaf_nodes : int or None
    The maximum number of leaves in a tree. With a limit, trees grow best split first.
TreeEstimator.n_features_in_ : int
    The number of features. For an array, it is the number of columns, with any ignored ones.
TreeEstimator.feature_names_in_ : ndarray of str
    The names of the features, if X had names.
TreeEstimator.feature_importances_ : ndarray of float
    Each feature's share of the gain on the training rows. It overrates columns with many distinct
    values. The ignored columns of an array have 0.
TreeEstimator.n_outputs_ : int
    The number of targets.
TreeEstimator.strategy_ : str
    The strategy that ran.
TreeEstimator.seed_ : int
    The seed that was used. Pass it as `random_state` to repeat the fit.
positive : label, list or None
    For two classes, the class that metrics, thresholds, curves and `explanation` describe. None
    means the larger label for numbers or booleans, and otherwise the rarer. A multi-output model
    also takes a list, with one for each target.
threshold : float or None
    For two classes, the probability from which `predict` gives `positive_`. None gives the likelier
    class. Setting it on a fitted model needs no new fit.
Classifier.threshold_ : float or None
    The threshold in use, as given or from `choose_threshold`.
Classifier.positive_ : label, None, or a list of those
    The positive class, or None unless there are two classes. A multi-output model has a list, with
    one for each target.
Classifier.classes_ : ndarray, or a list of those
    The labels, in the order of the columns of `predict_proba`. A multi-output model has a list,
    with an array for each target.
Classifier.n_classes_ : int, or a list of those
    The number of classes.

Single trees and forests
========================
Classifier.criterion : {"gini", "entropy", "log_loss", "misclassification"}
    The impurity that splits reduce. "log_loss" is another name for "entropy".
Regressor.criterion : {"squared_error", "poisson"}
    The impurity that splits reduce. "poisson" is for counts: no target may be negative, and every
    leaf must hold a positive one.
class_weight : dict, {"balanced", "balanced_subsample"} or None
    A factor on the weights of each class's rows, by label. "balanced" gives all classes the same
    total weight, and "balanced_subsample" does so within each tree's bag.
min_samples_split : int or float
    The minimum number of rows needed to split a node. A float is a fraction of the table's rows.
min_weight_fraction_leaf : float
    The minimum fraction of a tree's total weight in a leaf, from 0 to 0.5.
min_impurity_decrease : float
    A node is split only if the decrease in impurity, times the node's share of the weight, is at
    least this.
ccp_alpha : float
    The cost of a leaf in cost-complexity pruning. Larger values give smaller trees, and 0 prunes
    nothing.
DecisionTree.ccp_alpha : float or "cv"
    The cost of a leaf in cost-complexity pruning. Larger values give a smaller tree, and 0 prunes
    nothing. "cv" picks the cost with the lowest error rate or squared error in 5-fold
    cross-validation.
DecisionTree.ccp_alpha_ : float
    The cost at which the tree was pruned, as given or as `ccp_alpha="cv"` chose it.

Forests
=======
n_estimators : int
    The number of trees.
warm_start : bool
    Whether another `fit` on the same rows keeps the trees, and adds more up to `n_estimators`.
checkpoint : str, path-like or None
    A folder or an fsspec URL to which finished trees are written. Repeating the fit then grows only
    the missing trees. Fits can share a folder, and nothing there is deleted.
store : str, path-like or None
    A folder or an fsspec URL to which workers write the trees, so that the client never holds them.
    `dtrees.load` opens it. It holds one forest, and also acts as its checkpoint.
bootstrap : bool
    Whether each tree grows on a bag of rows drawn with replacement. If False, it uses all rows.
max_samples : int, float or None
    The mean number of draws for a bag. A float is a fraction of the rows' total weight or, with
    groups, of the number of groups. None means as many draws as there are rows. It needs
    `bootstrap=True`.
oob_score : "auto", bool or callable
    Whether to score each row by the trees whose bags left it out, which needs `bootstrap=True`.
    "auto" follows `bootstrap`. For in-memory input, a function of y and the predictions gives a
    score of your own.
voting : {"soft", "hard"}
    Whether a probability is the mean of the trees' probabilities, or the share of their votes.
keep_quantiles : bool
    Whether to keep each leaf's training targets for `predict_quantiles`, at up to 6 bytes for each
    row and tree. The targets are rounded to 65,536 distinct values. It cannot be combined with
    `monotonic_cst`.
Forest.strategy : {"auto", "replicated", "sharded", "per_partition"}
    How a cluster shares the work. "replicated" gives each worker all encoded rows, and "sharded"
    spreads them. Both give the same model, and "auto" chooses between them by memory.
    "per_partition" grows each tree on one partition: it is the cheapest, but less accurate, and
    its model depends on the partitioning.
Forest.oob_score_ : float
    The out-of-bag `score`, or the result of the function passed as `oob_score`. Only with
    `oob_score`.
Forest.oob_error_ : float
    The out-of-bag error rate or mean squared error. Only with `oob_score`.
Forest.oob_report_ : dict
    All out-of-bag metrics, as `dtrees.evaluate` gives them for other rows. Only with `oob_score`.
ForestClassifier.oob_decision_function_ : ndarray of shape (n_rows, n_classes)
    Each training row's probabilities out of bag, or NaN if it was in every bag. Only with
    `oob_score` and in-memory input. `save` leaves it out.
ForestRegressor.oob_prediction_ : ndarray of shape (n_rows,)
    Each training row's prediction out of bag, or NaN if it was in every bag. Only with
    `oob_score` and in-memory input. `save` leaves it out.
"""

import functools
import inspect
import re
import sys
from string import Template
from typing import Any, TypeVar

from dtrees.estimators.examples import EXAMPLES
from dtrees.targets.losses.catalogue import losses_by_name

Public = TypeVar("Public")
_LOSSES = ", ".join(f'"{name}"' for name in losses_by_name("regression"))
_ENTRY = re.compile(r"^(?:([\w.]+)\.)?(\w+) (: .+)((?:\n    .+)+)", re.MULTILINE)


def documented(public: Public) -> Public:
    """Complete the docstring of a function, or those of a class and its own methods."""
    for one in (public, *filter(inspect.isfunction, vars(public).values())):
        if "$" in (text := one.__doc__ or ""):
            template = Template(inspect.cleandoc(text))
            one.__doc__ = template.safe_substitute(_sections(one) | EXAMPLES)
    return public


@functools.cache
def _entries_in(module: str) -> list[tuple[str, str, str, str]]:
    """The scope, name, type and text of each entry in a module's docstring."""
    return _ENTRY.findall(getattr(sys.modules.get(module), "__doc__", None) or "")


def _sections(public: Any) -> dict[str, str]:
    module = public.__module__.rpartition(".")[2]
    bases = [base.__name__ for base in reversed(getattr(public, "__mro__", []))]
    scopes = ["", module, f"{module}.{public.__name__}", *bases]
    entries = _entries_in(__name__) + _entries_in(public.__module__)
    found = {name: entry for scope in scopes for owner, name, *entry in entries if owner == scope}
    parameters, attributes = ["Parameters\n----------"], ["Attributes\n----------"]
    for name, one in inspect.signature(public).parameters.items():
        if name in found:
            (kind, text), stars = found[name], "**" * (one.kind is one.VAR_KEYWORD)
            kind = Template(kind).safe_substitute(losses=_LOSSES)
            default = "" if one.default is one.empty else f", default={one.default!r}"
            parameters.append(f"{stars}{name} {kind}{default}{text}")
    attributes += [f"{name} {''.join(found[name])}" for name in found if name.endswith("_")]
    return {"parameters": "\n".join(parameters), "attributes": "\n".join(attributes)}
