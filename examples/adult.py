"""Train a forest on a local Dask cluster, to tell who earns over $50,000: `make demo`."""

import dask.dataframe as dd
import pandas as pd
from adult_data import read_adult
from dask.distributed import Client

from dtrees import RandomForestClassifier


def main() -> None:
    train = dd.from_pandas(read_adult("data"), npartitions=4)
    test = dd.from_pandas(read_adult("test"), npartitions=2)
    # fnlwgt is the census's own sampling weight, which says nothing about the person.
    forest = RandomForestClassifier(200, min_samples_leaf=3, ignore=["fnlwgt"], random_state=0)

    with Client(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ):
        forest.fit(train, "income")
        test_accuracy = forest.score(test, "income")

    print(f"Out-of-bag accuracy: {forest.oob_score_:.2%}")
    print(f"Test accuracy:       {test_accuracy:.2%}")
    importances = pd.Series(forest.feature_importances_, forest.feature_names_in_)
    print("\nImportances", importances.sort_values(ascending=False).round(3).to_string(), sep="\n")


if __name__ == "__main__":
    main()
