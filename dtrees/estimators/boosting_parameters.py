"""What a booster's own parameters may be, alone and together."""

from dtrees.errors import InputError, warn
from dtrees.estimators.parameters import (
    ALLOWED,
    BOOLEAN,
    NONE,
    NOT_NEGATIVE,
    Allowed,
    fraction,
    is_listing,
    number,
    one_of,
    whole,
)
from dtrees.families.boosting.settings import UNSEARCHED, BoostSettings
from dtrees.targets.losses.catalogue import losses_by_name
from dtrees.targets.losses.custom import Custom

_GROUPS = Allowed(
    "a list of groups of features, as in [[0, 1], [2]] or by name",
    lambda value: is_listing(value) and all(map(is_listing, value)),
)
FOR_BOOSTERS = {
    "learning_rate": number("a number above 0", lambda value: value > 0),
    "quantile": number("a number between 0 and 1", lambda value: 0 < value < 1) | NONE,
    "subsample": number("a share above 0 and up to 1", lambda value: 0 < value <= 1),
    **dict.fromkeys(["l1_regularization", "l2_regularization"], NOT_NEGATIVE),
    "category_smoothing": number("a number from 0 to 1,000", lambda value: 0 <= value <= 1000),
    "power": number("a number between 1 and 2", lambda value: 1 < value < 2),
    "delta": number("a number above 0", lambda value: value > 0),
    "interaction_cst": _GROUPS | one_of("pairwise", "no_interactions") | NONE,
    "scoring": Allowed("a metric's name", lambda value: isinstance(value, str)) | NONE,
    "keep_best": BOOLEAN,
    "callback": Allowed("a function of the round and its metrics", callable) | NONE,
    "min_child_weight": NOT_NEGATIVE,
    "early_stopping": one_of("auto") | BOOLEAN,
    "validation_fraction": fraction("a share between 0 and 1", lambda x: 0 < x < 1) | NONE,
    "n_iter_no_change": whole(1),
    "tol": NOT_NEGATIVE,
    "max_cuts": whole(1) | NONE,
    "category_statistics": one_of("auto") | BOOLEAN,
}
FOR_BOOSTERS |= {name: (ALLOWED | FOR_BOOSTERS)[name] | one_of("auto") for name in UNSEARCHED}


def losses_for(task: str) -> dict[str, Allowed]:
    function = Allowed("a function of y and the raw scores", callable)
    return {"loss": one_of(*losses_by_name(task)) | function}


def check_loss(settings: BoostSettings, task: str) -> None:
    shown = Custom.name if callable(settings.loss) else settings.loss
    for kind in losses_by_name(task).values():
        name, is_chosen = kind.parameter_name, kind.name == settings.loss
        if name and not is_chosen and getattr(settings, name) != getattr(BoostSettings, name):
            warn(f"{name} has no effect with loss={shown!r}. Set loss={kind.name!r}.")
        if name and is_chosen and kind.needs_parameter and getattr(settings, name) is None:
            raise InputError(f"loss={kind.name!r} needs a {name}. Set one, as in {name}=0.9.")
    if not callable(settings.loss):
        return
    if (settings.early_stopping or settings.keep_best) and settings.scoring is None:
        raise InputError(
            "A function as loss gives no value to watch, which early_stopping and keep_best need. "
            "Name a metric of the report as scoring."
        )
    if settings.checkpoint is not None:
        raise InputError(
            "A checkpoint could not tell one function as loss from another. Leave it out, and go "
            "on with warm_start instead."
        )
