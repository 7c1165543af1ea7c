"""The [campaign] table: how runs are chosen, and when to stop."""

from typing import Literal, Self

from pydantic import Field, model_validator

from backanalysis.files.settings import Table

MAX_RUNS = 100_000


class CampaignSettings(Table):
    strategy: Literal["forest", "active"] = "forest"
    seed: int = Field(1, ge=0, lt=2**32)
    batch: int | None = Field(None, ge=1, le=1000)
    max_runs: int = Field(200, ge=1, le=MAX_RUNS)
    max_ssr_runs: int = Field(30, ge=1, le=1000)
    srf_tolerance: float = Field(0.005, ge=1e-4, le=0.1)

    # How failed runs are handled. Without a value here, the solver's own holds.
    timeout_s: float | None = Field(None, gt=0)
    retries: int | None = Field(None, ge=0, le=20)

    # The forest strategy.
    sampling: Literal["sobol", "latin-hypercube", "random"] = "sobol"
    min_runs: int = Field(30, ge=10, le=MAX_RUNS)
    min_per_class: int = Field(8, ge=3, le=MAX_RUNS)
    balanced_accuracy: float = Field(0.8, ge=0.5, le=1)
    regression_r2: float = Field(0.0, lt=1)
    steady_checkpoints: int = Field(2, ge=1, le=100)
    gradient_runs: int = Field(6, ge=0, le=1000)

    # The active strategy.
    goal: Literal["range", "one"] = "range"
    first_guess: bool = True
    scaling: bool | None = None

    @model_validator(mode="after")
    def _budget_covers_the_least_runs(self) -> Self:
        if (
            self.strategy == "forest"
            and "min_runs" in self.model_fields_set
            and self.min_runs > self.max_runs
        ):
            raise ValueError(f"min_runs ({self.min_runs}) is more than max_runs ({self.max_runs})")
        return self
