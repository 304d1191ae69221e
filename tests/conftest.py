"""Settings for the whole suite."""

import os

import pytest
from hypothesis import HealthCheck, settings
from threadpoolctl import threadpool_limits

# Beside other tests, BLAS's threads spend far longer waiting than working.
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # for child processes
threadpool_limits(1, "blas")  # for this one, where a plugin has imported NumPy already

pytest.register_assert_rewrite("oracle", "contract.shop")

# The same examples on every run, and no limits on time, since a first call may compile.
settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")
