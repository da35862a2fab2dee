"""Write what metric-learn's RCA and LMNN give on seeded data. It needs an environment of its own:

python -m venv /tmp/peer && /tmp/peer/bin/pip install metric-learn==0.7.0 scikit-learn==1.7.2
/tmp/peer/bin/python tests/reference/metric_learn_values.py tests/reference/metric_learn.npz
"""

import sys
import time

import numpy as np
from metric_learn import LMNN, RCA

CASES = {"paper": ([161, 104, 56], 16), "narrow": ([60, 40], 2), "small": ([20, 20, 20], 5)}

values = {}
for seed, (name, (sizes, m)) in enumerate(CASES.items()):
    rng = np.random.default_rng(seed)
    y = np.repeat(np.arange(len(sizes)), sizes)
    X = rng.normal(size=(len(y), m)) + 0.5 * rng.normal(size=(len(y), 1)) + np.outer(y, 1.5 * 0.8 ** np.arange(m))
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    start = time.perf_counter()
    lmnn = LMNN(n_neighbors=3, init="identity").fit(X, y)
    print(name, time.perf_counter() - start)
    values |= {f"{name}_X": X, f"{name}_y": y, f"{name}_LMNN": lmnn.get_mahalanobis_matrix()}
    values[f"{name}_RCA"] = RCA().fit(X, y).get_mahalanobis_matrix()
np.savez_compressed(sys.argv[1], **values)
