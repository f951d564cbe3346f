"""The text of every public parameter and fitted attribute, written once.

`documented` puts these entries in place of `$parameters` and `$attributes` in a docstring, in the
order and with the defaults of the real signature. A bare name serves everywhere. One behind a
class serves that class and those below it. One behind a module, or a module and a function, serves
there. The narrowest wins. A class has all the attributes of its bases.

Arguments
=========
X : DataFrame, array or sparse matrix
    The rows: a pandas, Dask or Polars DataFrame, an Arrow table, an xarray Dataset, a NumPy or Dask
    array, a SciPy sparse matrix, or records as dicts. Text, dates and gaps need no preparation. A
    fitted model matches named columns by their names.
y : array-like or str
    The target of each row, by position. Or the name of a column of X, which is then no feature.
    Forests and decision trees also take several columns, or a list of names.
isolation.y : None
    It is not used.
isolation.sample_weight : array-like or str
    Each row's relative chance of being drawn, by position, or the name of a column of X.
times : float, list of float or None
    The times since the start, in the unit of the fit. None means `times_`.
survival_chart.X : DataFrame, array or sparse matrix
    Up to ten rows get a curve each. Of more, it draws those at five quantiles of the risk.
survival.score.sample_weight : array-like or str
    The weight of each row, given as y is. A pair of rows weighs their product.
base.score.sample_weight : array-like or str
    The weight of each row in the score, given as y is.
sample_weight : array-like or str
    The weight of each row, given as y is. Rows of zero weight take no part. In a bootstrap without
    groups, it sets the row's chance of being drawn. A mean below 1 acts as if scaled to 1.
groups : array-like or str
    The group of each row, given as y is. Rows of one group, such as a customer's, stay together:
    in or out of a bag, a fold or a validation set.
keep : str or list of str
    Columns of X, such as ids. The result is then a DataFrame that starts with them.
X_val : DataFrame, array or sparse matrix
    Validation rows, which give `validation_score_`. They stop the fit only with `early_stopping`.
y_val : array-like or str
    The targets of `X_val`. If y names a column, the default is that column of `X_val`.
sample_weight_val : array-like or str
    The weights of `X_val`.
offset : array-like, str or float
    For a booster: what is added to each row's raw score, such as the logarithm of an exposure. One
    value for each row, a column's name, or one number for all. None means the fit's column.
boosting.fit.offset : array-like or str
    Added to each row's raw score, such as the logarithm of an exposure, and given as y is. A named
    column is read by `predict` too.
tuning.offset : array-like or str
    For a booster, as in its `fit`.
validation.offset : array-like or str
    For a booster, as in its `fit`.
offset_val : array-like or str
    The offsets of the validation rows. If `offset` names a column, the default is that column.
cv : int
    The number of folds. Those of `tune` rank by their mean, and the best is fitted on all rows.
order : str or array-like
    The column of dates or numbers that orders the rows, which stays a feature. The rows are then
    cut into one period more than there are folds, and a fold scores one after all that it learnt.
rounds : int
    How many to keep, from 1 to `n_iter_`.
functions.permutation_importance.scoring : str or None
    The figure of the report whose worsening counts, such as "loss" or "accuracy". None means the
    ROC AUC, which serves rare classes, the mean squared error, or for survival the concordance.
forests.oob_permutation_importance.scoring : str or None
    As in `dtrees.permutation_importance`. None means the ROC AUC, the mean squared error, or for
    survival the concordance.
n_repeats : int
    How often each feature is replaced.
as_frame : bool
    Whether to give a DataFrame, with a column for each feature, or for each class and feature.
functions.evaluate.sample_weight : array-like or str
    The weight of each row in every figure, given as y is.
functions.permutation_importance.sample_weight : array-like or str
    The weight of each row in the error, given as y is.
curve_charts.sample_weight : array-like or str
    The weight of each row, given as y is.
curve_charts.X : DataFrame, array or sparse matrix
    Held-out rows. None means those of a forest's fit, out of bag.
attributions.shap.y : None
    It is not used.
functions.evaluate.model : estimator
    A fitted dtrees estimator, or a scikit-learn pipeline or calibrated model around one.
quantiles : float or list of float
    The levels, each from 0 to 1.
model : estimator
    A fitted dtrees estimator.
estimator : estimator
    A dtrees estimator that gives the parameters. It is not changed.
path : str or path-like
    The file, as a local path or an fsspec URL.
grid : dict of lists, or a list of those
    The values to try, by the name of their parameter.
scoring : str
    The figure to rank by: "score" (or "accuracy", "r2"), "balanced_accuracy", "roc_auc",
    "average_precision", "log_loss", "brier", "rmse", "mae", "concordance" or a booster's own
    "loss". None means that loss, or else "brier", "rmse" or the concordance.
validation : tuple
    (X, y) or (X, y, weights) on which to score. With neither this nor `cv`, scores are out of bag,
    which needs a forest that bootstraps.
name : str
    The job's name on the cluster.
submission.submit.name : str
    A name that no other job on the cluster has. None makes one up.
others : dict
    More arguments of the estimator's `fit`, such as `X_val`.
timeout : float
    The most seconds to wait. None sets no limit.
feature : str, int or tuple
    The name of a feature, or its position among the features, or a pair of those.
n_points : int
    The most values of the feature to try, at least 2.
max_rows : int
    A longer X is sampled to about so many rows, alike for any partitioning.
tree : int
    The number of the tree, from 0. A negative one counts from the end.
max_depth : int or None
    The most splits to show on a path from the root. None shows all.
tree_table.tree : int or None
    The number of a tree, from 0. None means all.
feature_names : list of str, or dict
    A name to show for each feature, in place of the fit's.
class_names : list of str, or dict
    A name to show for each of `classes_`.
details : bool
    Whether each node also shows its impurity, its gain or p, and the count of each class.
top : int
    The most features to show.
ax : matplotlib.axes.Axes
    Where to draw. None makes a new figure.
report.X : DataFrame, array or sparse matrix
    Rows that add the partial dependence of the top six features.
report.y : array-like or str
    The targets of X, or the name of their column. They add the scores on those rows.
charts.X : DataFrame, array or sparse matrix
    The rows to compute from, when the first argument is an estimator.
charts.importances.model : estimator or DataFrame
    A fitted estimator, or the result of `permutation_importance` or its twin out of bag.
charts.confusion.model : estimator or dict
    A fitted classifier, or a report, as from `dtrees.evaluate`.
charts.partial_dependence.model : estimator or DataFrame
    A fitted estimator, or the result of `dtrees.partial_dependence`.
charts.pruning_path.path : Bunch or estimator
    The result of `cost_complexity_pruning_path`, or a single tree.

All estimators
==============
max_bins : int
    The most codes for a column, from 2 to 65,535. A column with no more distinct values is split
    exactly. Past so many levels of a category, the rarest share one code.
categorical_features : str, list or None
    Columns to treat as categories, besides text and unordered categoricals: names, positions or a
    mask. A split sends any set of their levels left.
date_parts : bool, str or list
    Columns of dates, or with True all features that are such, whose hour, weekday (Monday is 0),
    day and month become the features `<column>.hour` and so on, in the time zone of the fit.
monotonic_cst : array-like, dict or None
    For each feature, or by name: 1 if the prediction may only rise with it, -1 if it may only fall,
    and 0 if it is free. For two classes that is the second's probability. Gaps are free.
missing_target : {"error", "drop"}
    Whether a gap in the target is refused, or its row takes no part, in a fit or in a score.
ignore : str, list or None
    Columns of X that are not features, such as ids, by name or position.
strategy : {"auto", "replicated", "sharded"}
    How a cluster shares the work. "replicated" needs all encoded rows to fit one worker, and
    "sharded" spreads them over the workers. Both give the same model. "auto" chooses by memory.
random_state : int, NumPy generator or None
    The seed. One seed gives one model, bit for bit, on threads and on any Dask cluster. None or a
    generator draws a seed, which `seed_` records.
n_jobs : int or None
    Threads for the work in this process. None means all cores, or one inside a Dask task. -1 means
    all cores, -2 all but one, and so on.
verbose : int or None
    None shows a progress bar on a terminal or in a notebook, once a fit runs past a second. 0 is
    silent, and 1 always shows it.
TreeEstimator.max_depth : int or None
    The most splits from the root to a leaf. None sets no limit.
min_samples_leaf : int or float
    The fewest rows in a leaf. A float is a share of the table's rows.
max_features : int, float, {"sqrt", "log2"} or None
    The columns that a split tries: a number, a share, a function of their count, or with None all.
max_leaf_nodes : int or None
    The most leaves in a tree. With a limit, the best split is always made next.
TreeEstimator.n_features_in_ : int
    The number of features, or of an array's columns.
TreeEstimator.feature_names_in_ : ndarray of str
    The names of the features, if X had names.
TreeEstimator.feature_importances_ : ndarray of float
    Each feature's share of the gain on the training rows. It flatters columns of many values. An
    array's ignored columns have 0.
TreeEstimator.n_outputs_ : int
    The number of targets.
TreeEstimator.strategy_ : str
    The strategy that ran.
TreeEstimator.seed_ : int
    The seed that was used. As `random_state`, it repeats the fit.
positive : label, list or None
    Of two classes, the one that figures, thresholds, curves and `explanation` describe. None means
    the larger of two numbers or booleans, and else the rarer. Several targets may have one each.
Classifier.positive_ : label, None, or a list of those
    The positive class, or None unless there are two classes. Several targets have theirs each.
Classifier.classes_ : ndarray, or a list of those
    The labels, in the order of the columns of `predict_proba`. Several targets have theirs each.
Classifier.n_classes_ : int, or a list of those
    The number of classes.

Single trees and forests
========================
Classifier.criterion : {"gini", "entropy", "log_loss", "misclassification"}
    The impurity that splits lower. "log_loss" is another name for "entropy".
Regressor.criterion : {"squared_error", "poisson"}
    The impurity that splits lower. "poisson" is for counts: no target may be negative, and
    every leaf keeps a positive one.
class_weight : dict, {"balanced", "balanced_subsample"} or None
    A factor on the weights of each class's rows, by label. "balanced" gives all classes the same
    total weight, and "balanced_subsample" does so within each tree's bag.
min_samples_split : int or float
    The fewest rows in a node that is split. A float is a share of the table's rows.
min_weight_fraction_leaf : float
    The least share of a tree's total weight in a leaf, from 0 to 0.5.
min_impurity_decrease : float
    The least fall in impurity, times the node's share of the weight, for which a node is split.
ccp_alpha : float
    The cost of a leaf in cost-complexity pruning. More gives smaller trees, and 0 prunes nothing.
DecisionTree.ccp_alpha : float or "cv"
    The cost of a leaf in cost-complexity pruning. More gives a smaller tree, and 0 prunes nothing.
    "cv" takes the cost of least error rate or squared error in 5-fold cross-validation.
DecisionTree.ccp_alpha_ : float
    The cost at which the tree was pruned, as given or as `ccp_alpha="cv"` chose it.

Classic trees
=============
ClassicTree.min_samples_split : int or float
    The least weight in a node that is split, where a row weighs 1. A float is a share of the total.
ClassicTree.min_samples_leaf : int or float
    The least weight in a leaf, where a row weighs 1. A float is a share of the total.
C45Classifier.min_samples_leaf : int or float
    At least two branches of a split must weigh this much, where a row weighs 1.
ID3Classifier.max_bins : int
    The most ranges into which a number is cut, from 2 to 65,535. Levels are not pooled.
CHAID.max_bins : int
    The most ranges that a number starts in, from 2 to 1,023. Levels are pooled only past 1,023.
confidence : float or None
    The level of the bound on a leaf's errors, up to 0.5. Less prunes more, and None removes only
    the splits that mend no training error.
alpha_merge : float
    Two groups of levels are merged while the p of their difference is above this.
alpha_split : float
    The highest p at which a node is split, after Bonferroni's adjustment for the merging.
alpha : float
    The highest p at which a node is split, after adjustment for the number of columns.

Forests
=======
n_estimators : int
    The number of trees.
warm_start : bool
    Whether another `fit` on the same rows keeps the trees, and adds more up to `n_estimators`.
checkpoint : str, path-like or None
    A folder or an fsspec URL to which finished trees are written. The same fit later grows only
    the missing ones. Fits can share a folder, and nothing there is deleted.
store : str, path-like or None
    A folder or an fsspec URL to which workers write the trees, so that the client never holds them.
    `dtrees.load` opens it. It is a checkpoint too, and holds one forest.
bootstrap : bool
    Whether each tree grows on a bag of rows drawn with replacement, or else on all rows.
max_samples : int, float or None
    The mean number of draws for a bag. A float is a share of the rows' total weight, or with
    groups of their count. None means as many as there are rows. It needs `bootstrap=True`.
oob_score : "auto", bool or callable
    Whether to score each row by the trees whose bags left it out, which needs `bootstrap=True`.
    "auto" does so when bootstrapping. For in-memory input, a function of y and the predictions
    gives a score of your own.
voting : {"soft", "hard"}
    Whether a probability is the mean of the trees' probabilities, or the share of their votes.
keep_quantiles : bool
    Whether to keep each leaf's training targets for `predict_quantiles`, at up to 6 bytes a row
    and tree. They are rounded to 65,536 values. It cannot be joined with `monotonic_cst`.
Forest.strategy : {"auto", "replicated", "sharded", "per_partition"}
    How a cluster shares the work. "replicated" gives each worker all encoded rows, and "sharded"
    spreads them. Both give the same model, and "auto" chooses between them by memory.
    "per_partition" grows each tree on one partition: it is the cheapest, but less accurate, and
    its model depends on the partitioning.
Forest.oob_score_ : float
    The `score` out of bag, or what a function as `oob_score` gave. Only with `oob_score`.
Forest.oob_error_ : float
    The error rate or mean squared error out of bag. Only with `oob_score`.
Forest.oob_report_ : dict
    All figures out of bag, as `dtrees.evaluate` gives them for other rows. Only with `oob_score`.
ForestClassifier.oob_decision_function_ : ndarray of shape (n_rows, n_classes)
    Each training row's probabilities out of bag, or NaN if it was in every bag. Only with
    `oob_score` and in-memory input. `save` leaves it out.
ForestRegressor.oob_prediction_ : ndarray of shape (n_rows,)
    Each training row's prediction out of bag, or NaN if it was in every bag. Only with
    `oob_score` and in-memory input. `save` leaves it out.

Survival
========
n_times : int
    The most points of `times_`. A leaf's curve keeps this many steps, or 256 if that is more.
RandomSurvivalForest.criterion : {"log_rank"}
    Splits follow the log-rank statistic.
RandomSurvivalForest.oob_score : "auto" or bool
    Whether to score each row by the trees whose bags left it out. "auto" follows `bootstrap`.
RandomSurvivalForest.times_ : ndarray
    Quantiles of the events' times, over which the risk is summed. They are the default times of
    `predict_survival`.
RandomSurvivalForest.oob_error_ : float
    One less the concordance out of bag. Only with `oob_score`.
RandomSurvivalForest.oob_prediction_ : ndarray of shape (n_rows,)
    Each training row's risk out of bag, or NaN if it was in every bag. Only with `oob_score` and
    in-memory input. `save` leaves it out.

Isolation
=========
IsolationForest.max_samples : "auto", int or float
    The rows that each tree draws: a number, a share, or with "auto" 256 if there are as many.
contamination : "auto" or float
    The share of the training rows that are outliers, up to 0.5. Past a million rows it is that of
    a sample. "auto" takes all rows with an anomaly score above 0.5.
IsolationForest.max_features : int or float
    The columns that each tree draws: a number or a share.
IsolationForest.bootstrap : bool
    Whether a tree may draw a row twice.
IsolationForest.max_bins : int
    The most codes for a column. Half are quantiles, and half are of equal width.
IsolationForest.strategy : {"auto", "replicated", "sharded"}
    All are alike here: the rows stay where they are, and only each tree's sample moves.
IsolationForest.feature_importances_ : ndarray of float
    Each feature's share of how unevenly the cuts part the rows.
IsolationForest.offset_ : float
    The value of `score_samples` below which a row is an outlier.
IsolationForest.max_samples_ : int
    The rows that each tree drew.

MARS
====
max_degree : int
    The most factors in a term, up to 10. 1 gives an additive model, and 2 pairs of columns.
max_terms : int or None
    The most terms before pruning, with the intercept. None means one more than twice the columns,
    from 21 to 201, where each indicator counts as a column.
penalty : float or None
    The degrees of freedom that a knot costs in `gcv_`. More keeps fewer terms. None means 2, or 3
    if `max_degree` is above 1.
MARS.max_bins : int
    The most bins for a column, from 2 to 65,535. Their edges are the possible knots. Past so many
    levels of a category, the rarest share one indicator.
MARS.categorical_features : str, list or None
    Columns to treat as categories, besides text and categoricals: names, positions or a mask. Each
    level is an indicator.
MARS.strategy : {"auto", "replicated", "sharded"}
    How a cluster holds the rows: "replicated" in one piece, which must fit a worker, and "sharded"
    spread over the workers, as "auto" does. Both give the same model.
MARS.random_state : int, NumPy generator or None
    It only sets `seed_`, as MARS draws nothing.
MARS.feature_importances_ : ndarray of float
    Each feature's share of the fall in squared error. A term's features share its part equally.
MARS.terms_ : DataFrame
    Each `term` in words, with its `coefficient`, the intercept first. Two classes have the log odds
    of the second. Three or more have all terms once for each, named in a column `class`.
MARS.gcv_ : float
    The generalised cross-validation of the kept terms, which estimates the mean squared error on
    new rows. For a classifier, it is that of least squares on the indicators of the classes.

Boosters
========
GradientBoosting.n_estimators : int
    The most rounds. A round grows one tree, or with three or more classes one for each.
GradientBoostingClassifier.loss : "log_loss" or callable
    The loss to lower. With two classes it may be a function of y (0 or 1) and the log odds, which
    gives each row's gradient and hessian.
GradientBoostingRegressor.loss : {$losses} or callable
    The loss to lower. "quantile" needs `quantile`, and "huber" resists outliers. A log link serves
    "poisson" for counts, "gamma" for positive amounts and "tweedie" for amounts that are often 0.
    Or a function of y and the raw score, which gives each row's gradient and hessian.
GradientBoostingClassifier.class_weight : dict, "balanced" or None
    A factor on the weights of each class's rows, by label. "balanced" gives all classes the same
    total weight.
quantile : float or None
    The quantile that `loss="quantile"` predicts, between 0 and 1.
power : float
    Of `loss="tweedie"`, between 1 (Poisson) and 2 (gamma).
delta : float
    The error beyond which `loss="huber"` is straight, in the target's unit.
hessian_factor : float or None
    With three or more classes, the factor on p (1 - p). More gives smaller steps. None means
    K / (K - 1) for K classes, and 2 is the rule of format version 1.
category_smoothing : float
    How strongly levels with few rows are held back in the choice of a split. 0 believes them all,
    which is the rule of format version 1.
interaction_cst : list of lists, {"pairwise", "no_interactions"} or None
    The groups of features, by name or position, that may lie on one path of a tree. Those in none
    form one more group.
l1_regularization : float
    Taken off the size of the sum of gradients, in gains and leaf values.
GradientBoosting.scoring : str or None
    The figure of the report that early stopping and `best_iteration_` watch. None means the loss.
keep_best : bool
    Whether the fit ends with only the first `best_iteration_` rounds.
callback : callable or None
    Called in the client after each round, with its number from 1 and a dict: "train_loss", and if
    there are such, "validation_loss", "train_<scoring>" and "validation_<scoring>". True stops the
    fit. It is not saved.
learning_rate : float
    The factor on each tree's values. A lower one needs more rounds.
min_child_weight : float
    The least sum of weighted hessians in a leaf. Lower it for tiny tables.
l2_regularization : float
    Added to the sum of hessians, in gains and leaf values.
subsample : float
    The share of the rows that each round uses.
early_stopping : bool or "auto"
    Whether to stop once the validation loss no longer falls. "auto" does so with `X_val`, or past
    10,000 rows.
validation_fraction : float or None
    The share of the rows that early stopping holds out, evenly by class and in whole groups, if
    there is no `X_val`. With None, it then watches the training loss.
n_iter_no_change : int
    Early stopping ends the fit after so many rounds without a gain of `tol`, and keeps them.
tol : float
    The least gain that counts for early stopping, in the unit of the watched figure.
GradientBoosting.n_iter_ : int
    The rounds that it has.
GradientBoosting.best_iteration_ : int
    The number of rounds with the best `validation_score_`, or else `train_score_`.
GradientBoosting.train_score_ : ndarray of shape (n_iter_ + 1,)
    Minus the mean training loss, before the first round and after each. Squared errors and
    deviances are halved, as in scikit-learn. With `scoring` it is that figure, signed so that more
    is better.
GradientBoosting.validation_score_ : ndarray
    The same on the validation rows. It is empty if there are none.
"""

import inspect
import re
from string import Template
from typing import Any, TypeVar

from dtrees.targets.losses.catalogue import losses_by_name

Public = TypeVar("Public")
_LOSSES = ", ".join(f'"{name}"' for name in losses_by_name("regression"))
_ENTRIES = re.findall(r"^(?:([\w.]+)\.)?(\w+) (: .+)((?:\n    .+)+)", __doc__ or "", re.MULTILINE)


def documented(public: Public) -> Public:
    """Complete the docstring of a function, or those of a class and its own methods."""
    for one in (public, *filter(inspect.isfunction, vars(public).values())):
        if "$parameters" in (text := one.__doc__ or ""):
            one.__doc__ = Template(inspect.cleandoc(text)).safe_substitute(_sections(one))
    return public


def _sections(public: Any) -> dict[str, str]:
    module = public.__module__.rpartition(".")[2]
    bases = [base.__name__ for base in reversed(getattr(public, "__mro__", []))]
    scopes = ["", module, f"{module}.{public.__name__}", *bases]
    found = {name: entry for scope in scopes for owner, name, *entry in _ENTRIES if owner == scope}
    parameters, attributes = ["Parameters\n----------"], ["Attributes\n----------"]
    for name, one in inspect.signature(public).parameters.items():
        if name in found:
            (kind, text), stars = found[name], "**" * (one.kind is one.VAR_KEYWORD)
            kind = Template(kind).safe_substitute(losses=_LOSSES)
            default = "" if one.default is one.empty else f", default={one.default!r}"
            parameters.append(f"{stars}{name} {kind}{default}{text}")
    attributes += [f"{name} {''.join(found[name])}" for name in found if name.endswith("_")]
    return {"parameters": "\n".join(parameters), "attributes": "\n".join(attributes)}
