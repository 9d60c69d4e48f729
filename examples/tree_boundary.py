"""A decision tree on blobs of 1,000 and 100 points, with and without class weights.

Writes tree_boundary.png. The probabilities are calibrated in both cases, so the weights change the
tree's splits and do not shift the whole decision boundary.
"""

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import make_blobs

from autoimb import AutoImbClassifier

X, y = make_blobs([1000, 100], centers=[[0, 0], [2, 2]], cluster_std=[1.5, 0.5], random_state=0)
grid_x, grid_y = np.meshgrid(np.linspace(-5, 5, 300), np.linspace(-5, 5, 300))
figure = Figure(figsize=(9, 4.2), layout="tight")

for axes, weights in zip(figure.subplots(1, 2), ({0: 1, 1: 1}, {0: 1, 1: 10}), strict=True):
    tree = AutoImbClassifier(
        models="tree", resamplers="none", class_weight=weights, ensemble=False, trials=12
    ).fit(X, y)
    y_pred = tree.predict(np.c_[grid_x.ravel(), grid_y.ravel()]).reshape(grid_x.shape)
    axes.scatter(*X.T, c=np.where(y, "darkorange", "gray"), s=8)
    axes.contour(grid_x, grid_y, y_pred, levels=[0.5])
    axes.set_title(f"class weights {weights}: F1 {tree.summary_['estimate']['value']:.2f}")
    print(axes.get_title())

figure.savefig("tree_boundary.png")
