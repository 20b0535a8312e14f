"""What the workers of a run found, put together as one report."""

from __future__ import annotations

from collections.abc import Sequence

from loopfakes.stage.rehearsal import all_checks
from loopfakes.trace import printable
from loopreplay.fuzzer.composing import UNKNOWN_NAME
from loopreplay.fuzzer.coverage import Coverage
from loopreplay.fuzzer.options import Options
from loopreplay.fuzzer.report import Failure, Report
from loopreplay.fuzzer.runs import Results
from loopreplay.fuzzer.trials import is_finding_id


def summarise(results: Sequence[Results], options: Options) -> tuple[Report, list[str]]:
    """The report, and those of its notes that deserve a warning."""
    coverage = Coverage()
    for result in results:
        coverage.merge(result.coverage)
    failures = _shortest_of_each(results)
    seed, sweep_size = results[0].seed, results[0].sweep_size
    idle = sorted(coverage.called - coverage.ran - {UNKNOWN_NAME})

    cautions = list(dict.fromkeys(each for result in results for each in result.cautions))
    if coverage.examples == options.examples >= sweep_size:
        cautions += _stale_skips(options.skip, coverage)
    if not failures and not coverage.finished:
        cautions.append(
            "The loop gave up every time, so this pass shows little. If it only ends on a "
            "particular call, pass a conversation that has one as start=."
        )
    elif not failures and idle and not coverage.ran:
        cautions.append("The loop never ran a tool, so this pass shows little. Does it work?")

    notes = [*coverage.notes, *cautions]
    if idle:
        notes.append(f"Called, but never run by the loop: {printable(', '.join(idle))}.")
    if not failures and sweep_size > options.examples:
        notes.append(f"The systematic sweep of this loop needs examples={sweep_size}.")

    tried = dict(sorted(coverage.tried.items(), key=lambda pair: (-pair[1], pair[0])))
    skipped = {name: "skipped" for name in options.skip if name in all_checks(options.checks)}
    not_checked = coverage.not_checked | skipped
    report = Report(coverage.examples, coverage.requests, seed, tried, not_checked, notes, failures)
    return report, cautions


def _shortest_of_each(results: Sequence[Results]) -> list[Failure]:
    found = (failure for result in results for failure in result.failures)
    shortest: dict[str, Failure] = {}
    for failure in sorted(found, key=lambda each: (not each.recurs, each.replies)):
        shortest.setdefault(failure.id, failure)
    return list(shortest.values())


def _stale_skips(skip: Sequence[str], coverage: Coverage) -> list[str]:
    stale = [name for name in skip if is_finding_id(name) and name not in coverage.excused]
    return [f"{name} is skipped, but no longer occurs. Take it out." for name in stale]
