"""Where the results come from, as tables."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from limitflow.present.tables.csv_files import Cell, Table
from limitflow.results.analyses import Summary


def provenance_tables(
    summary: Summary, verification: Sequence[Mapping[str, Any]], changes: Sequence[Mapping[str, Any]]
) -> list[tuple[str, Table]]:
    made = summary.provenance
    effects = [
        (row["change"], row["point"], row["expected_with"], row["expected_without"]) for row in changes
    ]
    checks: list[tuple[Cell, ...]] = [
        (entry["point"], entry.get("region"), fit["name"], f"{fit['twice_nll']:.6f}", fit["difference"])
        for entry in verification
        for fit in entry.get("fits", [])
    ]
    checks += [
        (entry["point"], entry.get("region"), f"Not checked: {entry['message']}", None, None)
        for entry in verification
        if "message" in entry
    ]
    checkers = dict.fromkeys(entry["by"] for entry in verification if "by" in entry)
    return [
        (
            "What was changed or approximated on reading",
            Table(("Note",), [(note,) for note in (*summary.notes, *summary.notices)]),
        ),
        (
            f"Effect of each change on the expected {'limit' if summary.goal == 'search' else 'error'}",
            Table(("Change", "Point", "With", "Without"), effects),
        ),
        (
            f"The likelihood, recomputed by {' and '.join(checkers) or 'pyhf'}",
            Table(("Point", "Region", "Fit", "−2 ln L", "Difference"), checks),
        ),
        (
            "Settings",
            Table(("Setting", "Value"), [*_leaves({**made.get("settings", {}), "seed": made.get("seed")})]),
        ),
        ("Versions", Table(("Package", "Version"), [*_leaves(made.get("versions", {}))])),
        ("Inputs", Table(("Input", "SHA-256"), [*_leaves(made.get("inputs", {}))])),
    ]


def _leaves(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Cell]]:
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{prefix}{key}.")
        elif value is not None and value != []:
            yield f"{prefix}{key}", ", ".join(map(str, value)) if isinstance(value, list) else str(value)
