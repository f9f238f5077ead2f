"""Writes reference.json: what scikit-learn and Google's dp-accounting give on fixed inputs.

pip install scikit-learn dp-accounting && python3 reference.py > reference.json
"""

import json

import dp_accounting
import numpy as np
from sklearn.ensemble import IsolationForest
from sklearn.svm import OneClassSVM

rng = np.random.default_rng(1)
train = np.vstack([rng.normal(0, 1, (80, 4)), rng.normal(4, 0.5, (48, 4))]).round(3)
probes = rng.uniform(-4, 7, (40, 4)).round(3)
probes[:20] = train[::6][:20] + 0.125


def epsilon(rate: float, noise: float, steps: int, order: int) -> float:
    accountant = dp_accounting.rdp.RdpAccountant([order])
    step = dp_accounting.PoissonSampledDpEvent(rate, dp_accounting.GaussianDpEvent(noise))
    return float(accountant.compose(step, steps).get_epsilon(1e-6))


forest = IsolationForest(n_estimators=2000, max_samples=64, random_state=1).fit(train)
svm = OneClassSVM(nu=0.1, gamma=0.25, tol=1e-9).fit(train)
runs = [(0.01, 4.0, 900, 40), (0.25, 80.0, 900, 40), (0.001, 1.1, 10000, 8), (1.0, 50.0, 1, 40)]
reference = {
    "train": train.tolist(),
    "probes": probes.round(3).tolist(),
    "forest": (-forest.score_samples(probes)).tolist(),
    "svm": (-svm.decision_function(probes)).tolist(),
    "accountant": [[*run, epsilon(*run)] for run in runs],
}
print(json.dumps(reference))
