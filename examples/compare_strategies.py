"""Compares imbalance strategies for detecting the digit 8 in scikit-learn's digits data set."""

import subprocess
import sys

from sklearn.datasets import load_digits

digits = load_digits(as_frame=True).frame
digits.assign(target=digits["target"] == 8).to_csv("eights.csv", index=False)
flags = "--target target --models linear,tree --resamplers under,over,smote --folds 5"
subprocess.run(
    [sys.executable, "-m", "autoimb", "compare", "eights.csv", *flags.split()], check=True
)
