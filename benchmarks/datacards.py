"""Datacards against hep-combine, on one core."""

import logging
import os
from collections.abc import Callable, Iterator
from statistics import geometric_mean
from typing import Any

from benchmarks.inputs import DATA
from benchmarks.tables import Table, checked, close, duration, number, target
from benchmarks.timing import isolated, timed, typical

#: Each with its mass. On the last, hep-combine stops in a higher minimum.
CARDS = {
    "combine_cards/datacard-1-counting-experiment.txt": 125,
    "combine_cards/datacard-2-template-analysis.txt": 125,
    "combine_cards/datacard-4-abcd.txt": 125,
    "cms_mssm_htt/200/htt_tt_9_13TeV.txt": 200,
    "cms_mssm_htt/200/combined.txt": 200,
    "cms_hh_met/450.txt": 450,
    "cms_vhbb/vhbb_Zmm_SR_250_400_13TeV.txt": 125,
}


def datacards(_: object) -> Iterator[Table]:
    rows, ratios = [], []
    for card, mass in CARDS.items():
        (our_load, ours, our_limits), (their_load, theirs, their_limits) = (
            isolated(tool, str(DATA / card), mass) for tool in (_ours, _hep_combine)
        )
        ratios.append(theirs / ours)
        agrees = (
            checked(close([our_limits[3]], [7.61], 0.01), "Combine's median")
            if "vhbb" in card
            else checked(close(our_limits, their_limits, 0.01), "hep-combine")
        )
        times = map(duration, (our_load, their_load, ours, theirs))
        rows.append([card.rpartition("/")[2], *times, f"{number(ratios[-1])}×", agrees])
    mean = geometric_mean(ratios)
    rows.append(["Geometric mean", "", "", "", "", f"{number(mean)}×", target("40×", mean >= 40.0)])
    header = ("Card", "Load", "hep-combine", "Six limits", "hep-combine", "Ratio", "Checked by")
    yield Table("Datacards, on one core", header, rows)


def _ours(card: str, mass: int) -> tuple[float, float, list[float]]:
    import limitflow as lf

    logging.getLogger("limitflow").setLevel(logging.ERROR)
    load, model = _on_one_core(lambda: lf.load(card, mass=mass, bands="percent"))
    seconds, limits = _on_one_core(lambda: lf.limit(model, calculator="asymptotic"))
    return load, seconds, [limits.observed, *limits.expected]


def _hep_combine(card: str, mass: int) -> tuple[float, float, list[float]]:
    os.environ["RAYON_NUM_THREADS"] = "1"
    import hep_combine

    load, model = _on_one_core(lambda: hep_combine.Model.load(card, mass=str(mass)))
    seconds, limits = _on_one_core(model.limits)
    return load, seconds, [limits["observed"], *limits["expected"].values()]


def _on_one_core(work: Callable[[], Any]) -> tuple[float, Any]:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])
    work()  # to warm up
    seconds, answer, _ = typical(lambda: timed(work), seconds=1.0)
    return seconds, answer
