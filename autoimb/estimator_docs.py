"""The parameters that both estimators share, documented once."""

SEARCH_PARAMETERS = """metric : str or scorer, default=None
        The metric to optimize: a built-in name, or a scikit-learn scorer or its name.
        By default "f1", or "rare_f1" for regression.
    time_budget : float, default=None
        Seconds for the whole fit. By default 60, or no limit if `trials` is set.
    trials : int, default=None
        The number of trials. Without `time_budget`, the fit is then deterministic."""

SHARED_PARAMETERS = """models : list, default=()
        The models to search, by default all built-in ones that need no extra. Each is a name, a
        scikit-learn estimator, or `(name, estimator, {parameter: Optuna distribution})`.
    resamplers : list, default=()
        The imbalanced-learn samplers to search, in the forms of `models`. "none" is no resampling.
    ensemble : bool, default=True
        Whether to export a weighted ensemble of trials, or only the best one.
    folds : int, splitter or list of (train, validation) indices, default=None
        By default five stratified folds, or fewer for a tiny class. Three with `entity`, and for
        10,000 rows or more under a time budget.
    weight : str, default=None
        A column of X with sample weights, for training and scoring.
    group : str, default=None
        A column of X whose equal values must share a fold, such as a customer's id.
    time : str, default=None
        A column of X with dates or numbers. Models are then validated on later rows only.
    entity : str or list of str, default=()
        With `time`, the id columns, such as a card's, that get history features; or "auto".
    label_delay : str, timedelta or float, default=None
        With `time`, how long after its event a label is known, as "7d". By default it is
        inferred for a panel, and is otherwise 0.
    related_key : dict, default=None
        By related table, the column that joins it: "COL", "COL,COL" or "COL=OTHER". By default it
        is inferred. The tables themselves are the `related` argument of `fit` and `predict`.
    related_time : dict, default=None
        By related table, the column with each row's time, or None. By default it is inferred.
    increasing : str or list of str, default=()
        Numeric columns in which a higher value may never lower the prediction.
    decreasing : str or list of str, default=()
        Numeric columns in which a higher value may never raise the prediction.
    drop : list of str, default=()
        Columns to exclude.
    keep : list of str, default=()
        Columns to use even if they look like ids or leaks.
    types : dict, default=None
        Overrides of the inferred column types: "number", "category", "text", "date" or "id".
    n_jobs : int, default=None
        Worker processes. By default, and for -1, one for each core.
    random_state : int, RandomState or None, default=0
        The seed. None is 0, so that a fit is reproducible by default.
    scheduler : str, default=None
        The address of a Dask scheduler on which to run the trials.
    out : str or Path, default=None
        A new or empty directory for the run's files. By default nothing is written.
    resume : bool, default=False
        Whether to continue the run in `out`.
    tracking_uri : str, default=None
        The MLflow store. Nothing is logged unless this, `experiment` or `register` is set.
    experiment : str, default=None
        The MLflow experiment. By default that of the active run, MLflow's own, or "autoimb".
    register : str, default=None
        A name under which to add the model to MLflow's registry. If that fails, `fit` raises
        RegistrationError once the estimator is fitted and saved.

    Attributes
    ----------
    model_ : object
        The content of model.pkl. Pickle this object for production: it loads without autoimb.
    summary_ : dict
        The content of summary.json, such as `summary_["estimate"]`.
    leaderboard_ : DataFrame
        One row for each trial, the best first.
    study_ : optuna.Study
        The search, with its complete, pruned and failed trials. A screened trial counts as pruned.
    coefficients_ : DataFrame
        If every member is linear, the coefficients and odds ratios in the units of X.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray
        The column names of X, if all are strings."""
