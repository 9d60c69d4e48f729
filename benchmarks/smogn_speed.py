"""Times autoimb's SMOGN and other implementations, by default on 10 columns with 10% rare rows.

python benchmarks/smogn_speed.py autoimb 2000 10000
python benchmarks/smogn_speed.py imbreg 10000              # after pip install imbreg
peers/bin/python benchmarks/smogn_speed.py smogn 2000
python benchmarks/smogn_speed.py autoimb 100000x20 1000000x20
"""

import resource
import sys
import timeit
from functools import partial

import numpy as np
import pandas as pd


def make_resampler(package):
    if package == "autoimb":
        from autoimb import SMOGN

        return lambda table: SMOGN(random_state=0).fit_resample(table.drop(columns="y"), table["y"])
    if package == "imbreg":
        from imbreg import smogn_regress

        return lambda table: smogn_regress(table, "y", thr_rel=0.8, seed=0)
    import smogn

    return lambda table: smogn.smoter(table, "y", rel_thres=0.8)


if __name__ == "__main__":
    resample = make_resampler(sys.argv[1])
    for shape in sys.argv[2:]:
        row_count, column_count = map(int, [*shape.split("x"), 10][:2])
        rng = np.random.default_rng(0)
        table = pd.DataFrame(rng.normal(size=(row_count, column_count))).add_prefix("x")
        table["y"] = np.exp(0.6 * table["x0"] + rng.normal(0, 0.3, row_count))
        repeats = 1 if sys.argv[1] == "smogn" or row_count > 10_000 else 7
        seconds = np.median(timeit.repeat(partial(resample, table), number=1, repeat=repeats))
        peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
        label = f"{sys.argv[1]}, {row_count:,} x {column_count}"
        print(f"{label}: {seconds:.4f} s, whole process {peak_mb:,.0f} MB")
