"""The shapes of a model, put on its tape."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from math import sqrt

import numpy as np

from limitflow.foundation.arrays import Floats
from limitflow.foundation.errors import InputError
from limitflow.model.constraints import ConstraintTable
from limitflow.model.layout import Envelope, ParameterTable, Sweep
from limitflow.model.shapes.arithmetic import Arithmetic
from limitflow.model.shapes.integration import Shape, shape_of
from limitflow.model.shapes.probes import behind, nearby, values_of
from limitflow.model.specification import Parameter
from limitflow.model.tape import Operation, TapeBuilder

#: A sweep's places are this far apart in Hellinger's distance. That is about one σ of a Gaussian peak.
_SWEEP_STEP, _SWEEP_GRID = 0.5, 1000


class TapedShapes:
    def __init__(
        self,
        settings: Mapping[str, Parameter],
        table: ParameterTable,
        constraints: ConstraintTable,
        builder: TapeBuilder,
        value_of: Callable[[str], int],
    ) -> None:
        self._settings, self._table, self._constraints = settings, table, constraints
        self._builder, self._value_of = builder, value_of
        self._envelopes: dict[int, list[list[int]]] = {}  # the free parameters of each shape, by its index
        self._labels: dict[int, tuple[str, ...]] = {}
        self._shapes: dict[str, list[Shape]] = {}

    @property
    def names(self) -> Collection[str]:
        return self._shapes.keys()

    def add(self, name: str) -> list[int]:
        """Return the value of each bin."""
        setting, arithmetic = self._settings[name], Arithmetic(self._builder)
        edges = tuple(map(float, setting.edges or ()))
        shapes = self._shapes[name] = [
            shape_of(text, edges, bool(setting.is_factor)) for text in setting.formulas
        ]
        if setting.constraint or (len(shapes) > 1 and setting.index is None):
            raise InputError(
                "a shape takes no constraint, and a list of shapes needs an 'index'. Correct that."
            )
        if not all(0 <= own < len(edges) - 1 for own in setting.bins or ()):
            raise InputError(f"its 'bins' are not all among the {len(edges) - 1} of its edges. Correct them.")
        rows = []
        for shape in shapes:
            given = {own: self._given(own) for own in shape.parameters}
            probes = values_of(shape.parameters, self._settings, self._probes(shape))
            rows.append(arithmetic.on_tape(shape.values(arithmetic, given, probes)).tolist())
        values = rows[0] if setting.index is None else self._chosen(setting, shapes, rows)
        return values if setting.bins is None else [values[own] for own in setting.bins]

    def _given(self, name: str) -> Floats:
        value = self._value_of(name)
        if name in self._settings and not isinstance(self._settings[name].formula, str | None):
            raise InputError(f"'{name}' has a value for each bin, and a shape needs one. Correct that.")
        return np.array(self._builder.constants.get(value, value))

    def _indices(self, shape: Shape) -> dict[str, int]:
        indices = {name: self._value_of(name) for name in behind(shape.parameters, self._settings)}
        if any(index >= self._builder.inputs for index in indices.values()):
            raise InputError("it depends on a formula's single bin, which a shape cannot. Correct that.")
        return indices

    def _probes(self, shape: Shape) -> dict[str, Floats]:
        return nearby(self._indices(shape), self._table, self._constraints)

    def _free(self, shape: Shape) -> list[int]:
        is_free = ~self._table.fixed & ~self._constraints.is_constrained
        return [index for index in self._indices(shape).values() if is_free[index]]

    def _chosen(self, setting: Parameter, shapes: list[Shape], rows: list[list[int]]) -> list[int]:
        index, builder = self._value_of(str(setting.index)), self._builder
        known = self._envelopes.setdefault(index, [[] for _ in shapes])
        if (
            index >= builder.inputs
            or len(known) != len(shapes)
            or self._table.inits[index] not in range(len(shapes))
        ):
            raise InputError(
                f"its index must be a parameter that starts at one of 0 to {len(shapes) - 1}. Set that."
            )
        self._labels.setdefault(index, tuple(setting.formulas))
        for own, shape in zip(known, shapes, strict=True):
            own += [k for k in self._free(shape) if k not in own]
        return [self._picked(index, list(values)) for values in zip(*rows, strict=True)]

    def _picked(self, index: int, values: list[int]) -> int:
        apply, constant = self._builder.apply, self._builder.constant
        tests = (apply(Operation.EQUAL, index, constant(float(number))) for number in range(len(values)))
        return self._builder.total(
            [apply(Operation.ONLY_IF, *pair) for pair in zip(values, tests, strict=True)]
        )

    def penalties(self) -> dict[str, int]:
        """Return the values whose squares count the free parameters of each chosen shape."""
        return {
            self._table.names[index]: self._picked(
                index, [self._builder.constant(sqrt(len(own))) for own in free]
            )
            for index, free in self._envelopes.items()
        }

    def envelopes(self) -> tuple[Envelope, ...]:
        uses = Counter(k for shapes in self._shapes.values() for shape in shapes for k in self._free(shape))
        envelopes = []
        for index, free in self._envelopes.items():
            chosen = [
                own
                for name, own in self._shapes.items()
                if self._settings[name].index == self._table.names[index]
            ]
            inside = [
                Counter(k for shapes in chosen for k in self._free(shapes[i])) for i in range(len(free))
            ]
            owns = tuple(
                tuple(k for k in own if own[k] == uses[k] and k not in self._in_others) for own in inside
            )
            envelopes.append(Envelope(index, self._labels[index], owns, tuple(map(len, free))))
        return tuple(envelopes)

    @cached_property
    def _in_others(self) -> set[int]:
        """The parameters of the formulas that are no shapes."""
        plain = [name for name, own in self._settings.items() if own.formula and own.edges is None]
        names = set(behind(plain, self._settings))
        return {index for index, name in enumerate(self._table.names) if name in names}

    def sweeps(self, names: set[str]) -> tuple[Sweep, ...]:
        """Return the free parameters that take one of these shapes far from itself, as a mass does a peak."""
        table, found = self._table, dict[int, Floats]()
        for shape in (shape for name in sorted(names & self._shapes.keys()) for shape in self._shapes[name]):
            for k in self._free(shape):
                if np.isfinite(table.upper[k] - table.lower[k]) and not shape.is_factor:
                    found[k] = max(found.get(k, np.empty(0)), self._places(shape, k), key=len)
        return tuple(Sweep(k, tuple(places.tolist())) for k, places in found.items() if places.size > 3)

    def _places(self, shape: Shape, k: int) -> Floats:
        table = self._table
        grid = np.linspace(table.lower[k], table.upper[k], _SWEEP_GRID)
        given = {
            name: grid if own == k else table.inits[own, None] for name, own in self._indices(shape).items()
        }
        roots = np.sqrt(
            np.nan_to_num(shape.estimate(values_of(shape.parameters, self._settings, given))).clip(0, 1)
        )
        way = np.append(0.0, np.cumsum(np.linalg.norm(np.diff(roots, axis=0), axis=1)))
        return np.asarray(np.interp(np.arange(_SWEEP_STEP / 2, way[-1], _SWEEP_STEP), way, grid))
