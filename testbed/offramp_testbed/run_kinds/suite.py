"""The suite's tables."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from offramp_testbed.reporting.narrative import unusual_suite
from offramp_testbed.reporting.tables import MARGIN, PLUS_MINUS, counted, label, suite_ratio
from offramp_testbed.reporting.terminal import new_table, out, print_sentences

_POLICIES_A_TABLE = 2
_LONGEST_HEADING = 12


def print_listing(listing: Mapping[str, Any]) -> None:
    table = new_table("scenario")
    table.columns[0].no_wrap = True
    table.add_column("about")
    for name, facts in listing["scenarios"].items():
        table.add_row(name, facts["about"])
    out.print(table, soft_wrap=False)
    out.print(f"\nThe files of version {listing['suite_version']} are in {Path(facts['file']).parent}")
    out.print("Any command takes one as suite:NAME, for example: offramp compare suite:crowd")


def print_suite(result: Mapping[str, Any]) -> None:
    reference = result["reference"]
    policies = result["policies"]
    names = [name for name in policies if name != reference] or [reference]
    out.print(
        f"Suite version {result['suite_version']}: {counted(result['episodes'], 'episode')}, seed {result['seed']}."
    )
    print_sentences(unusual_suite(result))
    out.print(f"Cost over {reference}'s, and missed deadlines. {MARGIN}.")
    for first in range(0, len(names), _POLICIES_A_TABLE):
        some = {name: policies[name] for name in names[first : first + _POLICIES_A_TABLE]}
        headings = (heading for name in some for heading in (label(name)[-_LONGEST_HEADING:], "±", "missed"))
        table = new_table("scenario", *headings, f"{reference}\nmissed")
        for scenario, own in policies[reference]["details"].items():
            cells = (cell for policy in some.values() for cell in _cells(policy["details"][scenario]))
            table.add_row(scenario, *cells, f"{own['deadline_miss_rate']:.1%}")
        table.add_section()
        for title, key in (("geometric mean", "geometric_mean"), ("worst", "worst")):
            table.add_row(title, *(cell for policy in some.values() for cell in (f"{policy[key]:.3f} ", "", "")))
        if any(len(name) > _LONGEST_HEADING for name in some):
            out.print(f"\n{' and '.join(some)}:")
        out.print("", table, soft_wrap=False)
    out.print(f"\n~ is within noise of {reference}, and ! is overloaded. --list says what each is.")


def _cells(details: Mapping[str, Any]) -> tuple[str, str, str]:
    ratio, _, margin = suite_ratio(details).partition(PLUS_MINUS)
    return ratio + " " * ratio[-1].isdigit(), margin, f"{details['deadline_miss_rate']:.1%}"


def suite_rows(result: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """One for each policy and scenario, as in suite.csv."""
    for policy, own in result["policies"].items():
        for scenario, details in own["details"].items():
            low, high = details["relative_cost_ci95"] or (None, None)
            plain = {key: value for key, value in details.items() if key != "relative_cost_ci95"}
            names = {"suite_version": result["suite_version"], "policy": policy, "scenario": scenario}
            yield names | plain | {"relative_cost_low": low, "relative_cost_high": high}
