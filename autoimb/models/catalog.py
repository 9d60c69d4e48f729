"""The built-in models, and the entry for a user's own estimator."""

from functools import partial
from typing import Any

from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.utils import get_tags

from autoimb.dataset.training import TrainingData
from autoimb.errors import InputError
from autoimb.hyperparameters import CategoricalChoice, NumericRange, ParameterSpace, Params
from autoimb.models import boosting, kernel, linear, mars, mlp, scorecard, sparse_linear, svm, trees
from autoimb.models.base import EstimatorFactory, ModelEntry

_MAX_FOREST_CAPACITY = 3  # Low, since a forest's large file size grows with its capacity.
_TREE_TIME_EXPONENT = 0.55  # Much of their time goes to each node, however few its rows.
_MAX_KERNEL_CAPACITY = 16  # Up to 2,400 centers, each of which adds to the prediction time.
_MAX_SCORECARD_FEATURES = 200  # The most significant; nobody could review more.
_MAX_BOOSTING_CAPACITY = 30  # A few thousand rounds; more would make prediction slow.


def _make_forest_entry(title: str, column_share: float, extra_trees: bool) -> ModelEntry:
    factory = EstimatorFactory(trees.ForestClassifier, trees.ForestRegressor)
    build = partial(factory, extra_trees=extra_trees)
    space = {
        "trees": NumericRange(40, 24, 80),
        "min_leaf": NumericRange(2, 1, 30),
        "column_share": NumericRange(column_share, 0.1, 1.0),
    }
    return ModelEntry(
        title,
        build,
        space,
        scale_capacity=trees.scale_capacity,
        max_capacity=_MAX_FOREST_CAPACITY,
        reduce_for_screening=trees.reduce_for_screening,
        time_exponent=_TREE_TIME_EXPONENT,
    )


_make_boosting_entry = partial(
    ModelEntry,
    benefits_from_more_rows=True,
    scale_capacity=boosting.scale_capacity,
    max_capacity=_MAX_BOOSTING_CAPACITY,
    reduce_for_screening=boosting.reduce_for_screening,
    time_exponent=_TREE_TIME_EXPONENT,
)
_BOOSTING_SPACE = {"rounds": NumericRange(100, 40, 400), "rate": NumericRange(0.1, 0.03, 0.3)}
_DEPTH_RANGE, _L2_RANGE = NumericRange(5, 2, 9, log=False), NumericRange(1.0, 0.1, 100.0)
_COLUMN_SHARE_RANGE = NumericRange(0.6, 0.15, 1.0, log=False)

MODELS = {
    "linear": ModelEntry(
        "a regularized linear model",
        linear.build_linear,
        {
            "l2": NumericRange(1.0, 0.01, 1000.0),
            "features": CategoricalChoice(("scaled", "ranks", "splines", "bins")),
        },
        linear.export_linear,
        benefits_from_more_rows=True,
        apply_monotone=linear.SignConstrainedModel,
        max_numeric_features=None,
    ),
    "sparse_linear": ModelEntry(
        "a linear model of n-grams and levels",
        EstimatorFactory(sparse_linear.SparseLinearClassifier, sparse_linear.SparseLinearRegressor),
        {"l2": NumericRange(3.0, 0.3, 50.0), "contrast": NumericRange(0.5, 0.0, 1.0, log=False)},
        input_kind="sparse",
        benefits_from_more_rows=True,
    ),
    "tree": ModelEntry(
        "a decision tree",
        trees.build_tree,
        {"depth": NumericRange(7, 2, 16), "min_leaf": NumericRange(8, 1, 100)},
        trees.export_tree,
        benefits_from_more_rows=True,
        aggregation="median",
    ),
    "forest": _make_forest_entry("a random forest", 0.3, extra_trees=False),
    "extra_trees": _make_forest_entry("extra trees", 0.6, extra_trees=True),
    "xgboost": _make_boosting_entry(
        "XGBoost",
        EstimatorFactory(boosting.XGBoostClassifier, boosting.XGBoostRegressor),
        {
            **_BOOSTING_SPACE,
            "depth": _DEPTH_RANGE,
            "l2": _L2_RANGE,
            "min_child_weight": NumericRange(1.0, 0.05, 30.0),
            "row_share": NumericRange(0.8, 0.5, 1.0, log=False),
            "column_share": _COLUMN_SHARE_RANGE,
        },
        apply_monotone=boosting.set_monotone_constraints,
    ),
    "svm": ModelEntry(
        "a support vector machine",
        EstimatorFactory(svm.SVMClassifier, svm.SVMRegressor),
        {
            "C": NumericRange(3.0, 0.2, 100.0),
            "gamma": NumericRange(0.7, 0.05, 6.0),
            "features": CategoricalChoice(("scaled", "ranks")),
        },
    ),
    "kernel": ModelEntry(
        "a kernel machine",
        EstimatorFactory(kernel.KernelClassifier, kernel.KernelRegressor),
        {
            "l2": NumericRange(0.15, 0.01, 10.0),
            "steps": NumericRange(1, 0, 4, log=False),
            "exponent": NumericRange(0.5, 0.2, 0.6, log=False),
            "centers": NumericRange(400, 200, 600),
            "features": CategoricalChoice(("ranks", "scaled", "bins")),
            "rotate": CategoricalChoice((False, True)),
            "logistic": CategoricalChoice((False, True)),
        },
        benefits_from_more_rows=True,
        scale_capacity=kernel.scale_capacity,
        max_capacity=_MAX_KERNEL_CAPACITY,
    ),
    "mlp": ModelEntry(
        "a neural network",
        EstimatorFactory(mlp.MLPClassifier, mlp.MLPRegressor),
        {
            "units": NumericRange(64, 16, 128),
            "layers": CategoricalChoice((1, 2, 3)),
            "epochs": NumericRange(30, 10, 90),
            "rate": NumericRange(0.01, 0.002, 0.03),
            "l2": NumericRange(1.0, 0.03, 50.0),
            "features": CategoricalChoice(("scaled", "ranks", "bins")),
        },
        benefits_from_more_rows=True,
        scale_capacity=mlp.scale_capacity,
    ),
    "mars": ModelEntry(
        "MARS (regression splines)",
        EstimatorFactory(None, mars.MARSRegressor),
        {
            "terms": NumericRange(21, 7, 45),
            "degree": CategoricalChoice((2, 1)),
            "penalty": NumericRange(3.0, 1.0, 10.0),
            "features": CategoricalChoice(("scaled",)),
        },
        tasks=("regression",),
    ),
    "scorecard": ModelEntry(
        "a scorecard",
        scorecard.build_scorecard,
        {
            "l2": NumericRange(4.0, 0.2, 100.0),
            "bins": NumericRange(12, 4, 16),
            "smoothness": NumericRange(0.7, 0.0, 0.98, log=False),
            "sparsity": NumericRange(0.4, 0.0, 1.0, log=False),
        },
        scorecard.export_scorecard,
        input_kind="codes",
        tasks=("binary",),
        is_default=False,
        is_additive=True,
        benefits_from_more_rows=True,
        apply_monotone=scorecard.set_monotone_signs,
        max_numeric_features=_MAX_SCORECARD_FEATURES,
    ),
    "lightgbm": _make_boosting_entry(
        "LightGBM",
        boosting.build_lightgbm,
        {
            **_BOOSTING_SPACE,
            "leaves": NumericRange(24, 4, 128),
            "l2": _L2_RANGE,
            "min_leaf": NumericRange(10, 2, 100),
            "column_share": _COLUMN_SHARE_RANGE,
        },
        input_kind="native",
        is_default=False,
        required_package="lightgbm",
        apply_monotone=boosting.set_monotone_constraints,
    ),
    "catboost": _make_boosting_entry(
        "CatBoost",
        boosting.build_catboost,
        {**_BOOSTING_SPACE, "depth": _DEPTH_RANGE, "l2": _L2_RANGE},
        input_kind="native",
        is_default=False,
        required_package="catboost",
    ),
}


def _build_user_estimator(template: Any, params: Params, data: TrainingData, seed: int) -> Any:
    """A single-threaded, seeded clone, since trials run in parallel and must be reproducible."""
    estimator = clone(template)
    current = estimator.get_params()
    threads = {name: 1 for name in current if name.endswith("n_jobs")}
    seeds = {
        k: seed for k, value in current.items() if k.endswith("random_state") and value is None
    }
    return estimator.set_params(**threads | seeds | params)


def make_user_model_entry(name: str, template: Any, space: ParameterSpace, task: str) -> ModelEntry:
    if not all(hasattr(template, method) for method in ("fit", "predict", "get_params")):
        message = t"The model {name!r} is no scikit-learn estimator with fit and predict."
        raise InputError("invalid_estimator", message)
    has_tags = isinstance(template, BaseEstimator)
    if has_tags and (is_classifier if task == "regression" else is_regressor)(template):
        raise InputError("task_mismatch", t"The model {name!r} cannot learn a {task} target.")
    allows_nan = has_tags and get_tags(template).input_tags.allow_nan
    return ModelEntry(
        name,
        partial(_build_user_estimator, template),
        space,
        input_kind="trees" if allows_nan else "scaled",
        transforms_target=False,  # Its loss may need the raw target, as the Poisson deviance does.
        benefits_from_more_rows=True,
    )
