"""A t-SNE plot of the effect of resampling on a sample of the data."""

import numpy as np
import pandas as pd
from sklearn.manifold import TSNE

from autoimb.dataset.dataset import Dataset
from autoimb.dataset.training import TrainingData
from autoimb.features.encoder import FeatureOptions, FoldEncoder
from autoimb.reporting import plots
from autoimb.samplers.catalog import get_resamplers
from autoimb.trials.pipeline import resample_training_data
from autoimb.utils.sampling import undersample_majority_strata

# t-SNE is slow, so it gets a small sample and few iterations.
_RANDOM_ROWS, _RARE_ROWS, _ITERATIONS = 400, 40, 400
_MAX_PERPLEXITY = 30  # scikit-learn's default. It must stay below the number of points.


def plot_resampling(data: Dataset) -> str:
    rng = np.random.default_rng(0)
    # A random sample shows the imbalance, and a stratified one guarantees some rare rows.
    rows = rng.permutation(len(data.matrix))[:_RANDOM_ROWS]
    rows = np.union1d(rows, undersample_majority_strata(data.target.strata, _RARE_ROWS, rng)[0])
    target, n_classes = data.target.select_rows(rows), len(data.target.class_names)
    fold_encoder = FoldEncoder("", data.features[rows], data.blocks, target.y, n_classes, rows)
    encoder, encoded = fold_encoder.fit(FeatureOptions(select=data.blocks.is_wide))
    training = TrainingData(encoded, target.y, np.ones(len(rows)), target.strata, n_classes)
    resamplers, results = get_resamplers(target.task), {}
    for name in ("under", "over", "smote" if n_classes else "smogn"):
        (sampler,) = resamplers[name].build({"ratio": 1.0}, target, 0)
        results[resamplers[name].title] = resample_training_data(sampler, training, encoder, target)

    synthetic_title, (resampled, source_rows) = results.popitem()
    X, X_resampled = (encoder.build_model_input("scaled", part) for part in (encoded, resampled.X))
    is_synthetic = (X_resampled != X[source_rows]).any(axis=1)
    X_synthetic = rng.permutation(X_resampled[is_synthetic])[:_RANDOM_ROWS]
    perplexity = min(_MAX_PERPLEXITY, (len(X) + len(X_synthetic)) / 4)
    tsne = TSNE(perplexity=perplexity, max_iter=_ITERATIONS, init="random", random_state=0)
    points = pd.DataFrame(tsne.fit_transform(np.vstack([X, X_synthetic])), columns=["x", "y"])
    is_rare = target.strata != target.majority_stratum
    points["kind"] = [*np.where(is_rare, "rare", "ordinary"), *["synthetic"] * len(X_synthetic)]

    indices = {"the data": np.arange(len(X))} | {title: r[1] for title, r in results.items()}
    indices[synthetic_title] = np.r_[source_rows[~is_synthetic], len(X) : len(points)]
    copies = {title: np.bincount(i, minlength=len(points)) for title, i in indices.items()}
    return plots.plot_embeddings({k: points.assign(copies=n)[n > 0] for k, n in copies.items()})
