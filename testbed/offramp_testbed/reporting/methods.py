"""How the training seeds of a method differ, as tables and frames show it."""

from collections.abc import Iterator, Mapping, Sequence

from offramp.results import Row
from offramp_testbed.reporting.tables import (
    MEAN_COLUMNS,
    ByName,
    Summary,
    Table,
    TableColumn,
    make_table,
    number_column,
    text_column,
)
from offramp_testbed.reporting.words import listed


def methods_among(rows: ByName) -> dict[str, Summary]:
    """Return the rows that pool several training seeds."""
    return {name: own for name, own in rows.items() if "seeds" in own}


def seeds_note(seeds: Mapping[str, int]) -> str:
    """Return the sentence on the methods' intervals, from each one's number of seeds. With no method, it is empty."""
    if not seeds:
        return ""
    (first, count), *others = seeds.items()
    methods = listed(
        [f"{first} is a mean over {count} training seeds", *(f"{name} over {count}" for name, count in others)]
    )
    return f"{methods}. A method's intervals allow for the spread of its seeds too."


def spread_cell(by_seed: Sequence[float], form: str) -> str:
    """Return the lowest and the highest of the seeds' figures."""
    return f"{min(by_seed):{form}} to {max(by_seed):{form}}" if by_seed else ""


def spread_column(rows: ByName, key: str, form: str) -> TableColumn:
    cells = [spread_cell([seed[key] for seed in own.get("seeds", ())], form) for own in rows.values()]
    return TableColumn("range of seeds", cells)


def seed_rows(rows: ByName) -> Iterator[Row]:
    """Yield a row for each seed of each method."""
    for name, own in methods_among(rows).items():
        for seed in own["seeds"]:
            yield {"policy": name} | seed


def seed_tables(rows: ByName, heading: str, key: str, form: str) -> list[Table]:
    """Return the table of each method's seeds, if there is a method. `key` has their costs against the reference's."""
    seeds = list(seed_rows(rows))
    if not seeds:
        return []
    means = ["mean_cost", "deadline_miss_rate"]
    if any(seed["completion_rate"] < 1 for seed in seeds):
        means.append("completion_rate")
    names = text_column("method", (seed["policy"] for seed in seeds))
    checkpoints = text_column("checkpoint", (seed["checkpoint"] for seed in seeds))
    cost, *shares = (
        number_column(MEAN_COLUMNS[mean][0], (seed[mean] for seed in seeds), MEAN_COLUMNS[mean][1]) for mean in means
    )
    paired = number_column(heading, (seed[key] for seed in seeds), form)
    return [make_table("Each training seed's means for a task", names, checkpoints, cost, paired, *shares)]
