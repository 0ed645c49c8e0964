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
