"""The promises that every solver adapter keeps, as a pytest suite to inherit."""

import math
import pickle
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import pytest

from backanalysis.case import Case
from backanalysis.solver import Adapter, Outcome, Trial, adapter_for


@dataclass(frozen=True)
class Runs:
    """One session's answers, in the order in which they were asked for."""

    stable: Outcome
    collapsing: Outcome
    stable_ssr: Outcome | None
    collapsing_ssr: Outcome | None
    stable_again: Outcome


class AdapterContract:
    """Subclass it with a class-scoped `case` fixture, and parameters that clearly stand and clearly fall."""

    stable: ClassVar[Mapping[str, float]]
    collapsing: ClassVar[Mapping[str, float]]
    # How closely two runs of one trial agree.
    repeatability: ClassVar[float] = 1e-3

    @pytest.fixture(scope="class")
    @classmethod
    def adapter(cls, case: Case) -> Adapter:
        return adapter_for(case)

    @pytest.fixture(scope="class")
    @classmethod
    def prepared(cls, adapter: Adapter, case: Case) -> Any:
        # Workers get a copy, perhaps on another machine.
        return pickle.loads(pickle.dumps(adapter.prepare(case)))

    @pytest.fixture(scope="class")
    @classmethod
    def runs(cls, adapter: Adapter, case: Case, prepared: Any) -> Runs:
        stable, collapsing = case.values(cls.stable), case.values(cls.collapsing)
        has_ssr = adapter.capabilities(case).ssr
        with type(adapter)().open(prepared) as session:
            return Runs(
                session.solve(Trial(stable)),
                session.solve(Trial(collapsing)),
                session.solve(Trial(stable, ssr=True)) if has_ssr else None,
                session.solve(Trial(collapsing, ssr=True)) if has_ssr else None,
                session.solve(Trial(stable)),
            )

    @pytest.fixture
    def ssr_runs(self, runs: Runs) -> tuple[Outcome, Outcome]:
        if not runs.stable_ssr or not runs.collapsing_ssr:
            pytest.skip("this solver has no strength reduction of its own")
        return runs.stable_ssr, runs.collapsing_ssr

    def test_says_without_a_case_whether_it_can_run(self, adapter: Adapter) -> None:
        why_not = adapter.unavailable()
        assert why_not is None or why_not.strip()

    def test_capabilities_are_usable(self, adapter: Adapter, case: Case, prepared: Any) -> None:
        can = adapter.capabilities(case)
        assert can.seats is None or can.seats >= 1
        assert can.timeout_s is None or can.timeout_s > 0
        assert min(can.srf_step, can.retries, adapter.worker_bytes(prepared)) >= 0

    def test_describes_its_set_up_in_lines(self, adapter: Adapter, case: Case, prepared: Any) -> None:
        lines = adapter.inspect(case, prepared)
        assert isinstance(lines, list) and all(isinstance(line, str) for line in lines)

    def test_a_strong_slope_stands(self, runs: Runs, adapter: Adapter, case: Case) -> None:
        assert (runs.stable.outcome, runs.stable.reason) == ("stable", None), runs.stable
        if adapter.capabilities(case).displacement:
            assert runs.stable.max_displacement_m is not None, runs.stable
            assert 0 <= runs.stable.max_displacement_m < math.inf, runs.stable

    def test_a_weak_slope_collapses_and_has_no_displacement(self, runs: Runs) -> None:
        for outcome in filter(None, [runs.collapsing, runs.collapsing_ssr]):
            assert (outcome.outcome, outcome.reason) == ("collapsed", None), outcome
            assert outcome.max_displacement_m is None and not outcome.point_displacements_m, outcome

    def test_an_ssr_run_describes_the_slope_at_full_strength(
        self, runs: Runs, ssr_runs: tuple[Outcome, Outcome]
    ) -> None:
        strong, _ = ssr_runs
        assert strong.outcome == "stable", strong
        if strong.max_displacement_m is not None:
            assert strong.max_displacement_m == pytest.approx(
                runs.stable.max_displacement_m, self.repeatability
            )

    def test_the_srf_lies_in_its_bracket_on_the_right_side_of_one(
        self, ssr_runs: tuple[Outcome, Outcome]
    ) -> None:
        for outcome in ssr_runs:
            low, high = outcome.srf_bracket or (None, None)
            assert outcome.srf is not None and low is not None and high is not None, outcome
            assert low <= outcome.srf <= high, outcome
            assert (outcome.srf > 1) == (outcome.outcome == "stable"), outcome

    def test_no_answer_depends_on_the_runs_before_it(self, runs: Runs) -> None:
        assert runs.stable_again.outcome == runs.stable.outcome
        again, first = runs.stable_again.max_displacement_m, runs.stable.max_displacement_m
        assert again == (None if first is None else pytest.approx(first, self.repeatability))

    def test_outcomes_are_plain_data(self, runs: Runs) -> None:
        assert pickle.loads(pickle.dumps(runs)) == runs
