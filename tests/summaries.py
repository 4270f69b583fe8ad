"""Simulated contents of results.json, with limits and CLs that follow from one number per point."""

from statistics import NormalDist

from limitflow.results.analyses import Summary
from limitflow.results.hypothesis_tests import GlobalSignificance

BANDS = (0.53, 0.72, 1.0, 1.39, 1.87)


def point(z, name=None, *, blind=False, calculator="asymptotic", **values):
    """A point whose nominal signal is excluded with significance `z`; its limit is 1 where CLs is 5%."""
    normal = NormalDist()
    limit = 2 ** (normal.inv_cdf(0.95) - z)
    common = {"calculator": calculator} | ({"observed_error": 0.02} if calculator == "toys" else {})
    return {
        "point": name or "_".join(f"{axis}_{value}" for axis, value in values.items()) or "nominal",
        "values": values,
        "status": "ok",
        "cls": {
            "mu": 1.0,
            "clsb": None,
            "clb": None,
            "observed": None if blind else normal.cdf(-z),
            "expected": [normal.cdf(-z + shift / 2) for shift in range(-2, 3)],
            "expected_clsb": normal.cdf(-z) / 2,
            **common,
        },
        "limit": {
            "poi": "mu",
            "cl": 0.95,
            "method": "cls",
            "observed": None if blind else limit,
            "expected": [limit * band for band in BANDS],
            **common,
        },
        "significance": {
            "expected_z": abs(z),
            "expected_p0": normal.cdf(-abs(z)),
            "expected_z_band": None,
            **({"p0": None, "z": None} if blind else {"p0": 0.1, "z": 1.28}),
            **common,
        },
    }


def unanswered(status, **values):
    return {"point": status.replace(" ", "_"), "values": values, "status": status, "message": "On purpose."}


def results(points, **keys):
    return Summary.from_dict(
        {"analysis": "simulated", "axes": list(points[0]["values"]), "points": points, **keys}
    )


def with_limit(entry, **changes):
    return entry | {"limit": entry["limit"] | changes}


def look_elsewhere(global_p, is_bound=False):
    z = -NormalDist().inv_cdf(global_p)
    return GlobalSignificance(
        most_significant=None,
        local_p=global_p / 20,
        local_z=z + 1,
        global_p=global_p,
        global_p_error=0.001,
        global_z=z,
        is_bound=is_bound,
        trials_factor=20.0,
        upcrossings=2.0,
        gross_vitells_p=global_p,
        gross_vitells_z=z,
        toys=10_000,
        failed_toys=0,
    )


def triangle(z, steps=6):
    """Points with m2 <= m1 on a grid of 100."""
    return [
        point(z(m1, m2), m1=m1, m2=m2) for m1 in range(100, 100 * steps + 1, 100) for m2 in range(0, m1, 100)
    ]
