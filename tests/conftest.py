"""Settings for the whole suite."""

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("oracle", "contract.shop")

# The same examples on every run, and no limits on time, since a first call may compile.
settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")
