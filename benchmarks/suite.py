"""Plays the suite, and rewrites docs/results/suite.md's table and docs/figures/suite.png: `python benchmarks/suite.py`.

It also prints each policy's verdicts, which the sentences of the README and of the results count.
"""

import re
from collections import defaultdict
from pathlib import Path

import offramp
from offramp_testbed.studies.suite import SHIPPED

ROOT = Path(__file__).parent.parent
_FIGURES = re.compile(r"^(\| (?:`(?P<scenario>[\w-]+)` \|[^|]*|geometric mean \| )\|)(?: [\d.]+ \|){4}$", re.MULTILINE)


def with_figures(page, policies):
    """Return the page with each of its rows of the suite brought up to date."""

    def row(match):
        scenario = match["scenario"]
        ratios = (own["scenarios"][scenario] if scenario else own["geometric_mean"] for own in policies.values())
        return match[1] + "".join(f" {ratio:.3f} |" for ratio in ratios)

    return _FIGURES.sub(row, page)


def main():
    result = offramp.suite(SHIPPED)
    policies = {name: result["policies"][name] for name in SHIPPED}
    page = ROOT / "docs/results/suite.md"
    page.write_text(with_figures(page.read_text(), policies))
    result.plot().savefig(ROOT / "docs/figures/suite.png")

    for name, own in policies.items():
        by_verdict = defaultdict(list)
        for scenario, details in own["details"].items():
            overloaded = " (overloaded)" if details["overloaded"] else ""
            by_verdict[details["verdict"]].append(f"{scenario} {details['relative_cost']:.3f}{overloaded}")
        for verdict, scenarios in by_verdict.items():
            print(f"{name}: {verdict} in {len(scenarios)}: {', '.join(scenarios)}")


if __name__ == "__main__":
    main()
