"""A textbook study of the Adult census data, from one tree to a tuned forest.

Usage: python examples/adult_study.py [FOLDER for the pictures]
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
from adult_data import read_adult

import dtrees

folder = Path(sys.argv[1] if sys.argv[1:] else "pictures")
folder.mkdir(parents=True, exist_ok=True)
train, test = read_adult("data"), read_adult("test")


def save(ax, name):
    ax.figure.savefig(folder / f"{name}.png", dpi=120)
    plt.close(ax.figure)


def show(name, model):
    print(f"{name:<24}{model.score(test, 'income'):.2%} on the test file")


# A tree that is grown in full learns the training rows by heart.
whole = dtrees.DecisionTreeClassifier(random_state=0).fit(train, "income")
show(f"Tree of {whole.get_n_leaves():,} leaves", whole)

# Cross-validation finds how far to prune it.
pruned = dtrees.DecisionTreeClassifier(ccp_alpha="cv", random_state=0).fit(train, "income")
show(f"Pruned to {pruned.get_n_leaves():,}", pruned)
save(dtrees.plot.pruning_path(pruned, train, "income"), "pruning")
save(dtrees.plot.tree(pruned), "tree")

# Averaging many trees works too, and better if the trees differ more.
for family in (dtrees.BaggedTreesClassifier, dtrees.RandomForestClassifier):
    show(family.__name__, family(random_state=0).fit(train, "income"))

# Out-of-bag scores rank the candidates, so each needs one fit and no folds.
grid = {"min_samples_leaf": [1, 3, 10], "max_features": [2, 4]}
forest = dtrees.RandomForestClassifier(random_state=0)
search = dtrees.tune(forest, train, "income", grid, scoring="roc_auc")
best = search.best_estimator_
show("Tuned forest", best)
save(dtrees.plot.oob_curve(best), "oob-curve")
save(dtrees.plot.confusion(best), "confusion")

# Impurity flatters fnlwgt, a sampling weight with many values. Permutation does not.
permuted = best.oob_permutation_importance(train, "income")
save(dtrees.plot.importances(best), "impurity-importance")
save(dtrees.plot.importances(permuted), "permutation-importance")

print(f"\n{search.results_.round(4).to_string(index=False)}")
print(f"\nThe top of the pruned tree:\n{dtrees.export_text(pruned, max_depth=2)}")
print(f"The pictures are in {folder}")
