import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("processes", "reference")

# Each new shape or type compiles a program, so the examples are few, and the same in every run.
settings.register_profile(
    "raddle",
    max_examples=12,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("raddle")
