"""Tune a booster on the Adult data with Optuna, which ends hopeless fits through `callback`."""

import optuna
from adult_data import read_adult

import dtrees


def objective(trial, training, validation):
    def prune(round_, figures):
        trial.report(figures["validation_loss"], round_)
        if trial.should_prune():
            raise optuna.TrialPruned

    model = dtrees.GradientBoostingClassifier(
        n_estimators=100,
        learning_rate=trial.suggest_float("learning_rate", 0.01, 0.5, log=True),
        max_depth=trial.suggest_int("max_depth", 2, 8),
        keep_best=True,
        callback=prune,
        random_state=0,
    )
    return -model.fit(training, "income", X_val=validation).validation_score_[-1]


if __name__ == "__main__":
    rows = read_adult("data")
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(
        sampler=optuna.samplers.TPESampler(seed=0),
        pruner=optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=20),
    )
    study.optimize(lambda trial: objective(trial, rows[:24_000], rows[24_000:]), n_trials=15)
    pruned = study.get_trials(states=[optuna.trial.TrialState.PRUNED])
    print(f"Best log loss {study.best_value:.4f} with {study.best_params}")
    print(f"{len(pruned)} of {len(study.trials)} fits were ended early")
