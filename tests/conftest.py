import os

# Workers fill the cores, and idle BLAS threads spin. NumPy reads this on import.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_NUM_THREADS", "1")

import matplotlib
from hypothesis import HealthCheck, settings

matplotlib.use("agg")

# Seeded and quick. The first call of a kernel compiles it, so no deadline.
settings.register_profile(
    "quick",
    max_examples=25,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")
