"""`streamblr.dask.fit` on Parquet files, with one worker process and with two.

python benchmarks/cluster.py
"""

import pickle
import statistics
import tempfile
from functools import partial
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster
from timing import machine, seconds

from streamblr import BayesianLinearRegression
from streamblr.dask import fit

PARTITIONS, ROWS, FEATURES = 40, 500_000, 16


def peak_megabytes():
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def main(folder):
    print(machine())
    rng, slopes = np.random.default_rng(0), np.arange(FEATURES)
    paths = [folder / f"{index}.parquet" for index in range(PARTITIONS)]
    for path in paths:
        x = rng.normal(size=(ROWS, FEATURES))
        frame = pd.DataFrame(x).add_prefix("x").assign(y=x @ slopes + rng.normal(size=ROWS))
        frame.to_parquet(path, compression=None, use_dictionary=False)
    print(f"a partition is {ROWS * (FEATURES + 1) * 8 / 1e6:.0f} MB\n")
    print(
        "| workers | rows | seconds | rows a second | peak memory of a worker |\n"
        + "|---" * 5
        + "|"
    )
    for workers, count in (1, PARTITIONS // 4), (1, PARTITIONS), (2, PARTITIONS):
        options = {"host": "127.0.0.1", "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
        with LocalCluster(n_workers=workers, **options) as cluster, Client(cluster) as client:
            work = partial(fit, BayesianLinearRegression(), dd.read_parquet(paths[:count]), "y")
            model = work()
            np.testing.assert_allclose(model.posterior.mean[1:], slopes, atol=0.01)
            took, rows = statistics.median(seconds(work) for _ in range(3)), count * ROWS
            peak = max(client.run(peak_megabytes).values())
            print(f"| {workers} | {rows:,} | {took:.1f} | {rows / took:,.0f} | {peak:.0f} MB |")
    print(f"\na model crosses the network in {len(pickle.dumps(model)):,} bytes")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
