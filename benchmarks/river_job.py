"""The job of `streamblr run SOURCE --target y --output OUTPUT`, as a plain river script."""

import csv
import json
import math
import sys

from river import linear_model

model = linear_model.BayesianLinearRegression()
with open(sys.argv[1], newline="") as source, open(sys.argv[2], "w") as output:
    for row, cells in enumerate(csv.DictReader(source), 1):
        x = {name: float(text) for name, text in cells.items()}
        y = x.pop("y")
        forecast = model.predict_dist_one(x)
        mean, std = forecast.mu, forecast.sigma
        p_value = math.erfc(abs(y - mean) / std / math.sqrt(2))
        record = {"row": row, "y": y, "mean": mean, "std": std, "lower": mean - 1.96 * std}
        record |= {"upper": mean + 1.96 * std, "p_value": p_value, "anomaly": p_value < 0.001}
        output.write(json.dumps(record) + "\n")
        model.learn_one(x, y)
