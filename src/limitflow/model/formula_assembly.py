"""A model's formulas, checked and put on one tape."""

from collections.abc import Collection, Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from itertools import chain

import numpy as np

from limitflow.foundation.errors import InputError, suggest
from limitflow.foundation.problems import Problems, some
from limitflow.model.constraints import NORMAL, ConstraintTable
from limitflow.model.formula_parser import parse_formula
from limitflow.model.layout import ParameterTable
from limitflow.model.shapes.on_tape import TapedShapes
from limitflow.model.specification import Parameter
from limitflow.model.tape import Operation, TapeBuilder


def formulas_in_use(
    settings: Mapping[str, Parameter], factors: Collection[str], problems: Problems
) -> tuple[list[str], list[str]]:
    """Return the formulas behind these factors and the penalties, and the other names in them.

    A formula comes after those that it uses.
    """
    uses: dict[str, list[str]] = {}
    waiting = [name for name, own in settings.items() if own.formula and (name in factors or own.constraint)]
    while waiting:
        if (name := waiting.pop()) not in uses:
            try:
                uses[name] = settings[name].formula_names
            except InputError as error:
                problems.error(f"its formula cannot be read: {error}", "", modifier=name)
                continue
            waiting += [other for other in uses[name] if other in settings and settings[other].formula]
    try:
        order = list(TopologicalSorter(uses).static_order())
    except CycleError as error:
        problems.error(f"the formulas {some(error.args[1][1:])} depend on themselves", "Break the circle.")
        raise problems.refusal() from None
    return [name for name in order if name in uses], [name for name in order if name not in uses]


class FormulaValues:
    """Where on the tape each formula has its value, or one value for each bin."""

    def __init__(
        self,
        settings: Mapping[str, Parameter],
        order: Iterable[str],
        parameters: ParameterTable,
        constraints: ConstraintTable,
        problems: Problems,
    ) -> None:
        self._builder = TapeBuilder(len(parameters.names))
        self.shapes = TapedShapes(settings, parameters, constraints, self._builder, self._value_of)
        self._known: dict[str, int] = {}
        self.values: dict[str, list[int]] = {}
        self.penalties: dict[str, int] = {}
        for name in order:
            self._known = self._known or {label: index for index, label in enumerate(parameters.names)}
            try:
                self._add(name, settings[name])
            except InputError as error:
                problems.error(f"its formula cannot be read: {error}", "", modifier=name)
                self._known[name] = self._builder.constant(1.0)  # so that its users get no blame
        self.tape = self._builder.tape()
        if self.shapes.names:
            self._finish_shapes()
        if self.values:
            self._check_start(settings, parameters, problems)

    def _finish_shapes(self) -> None:
        """Add the envelopes' penalties, and drop the many nodes that integration has only passed through."""
        self.penalties |= self.shapes.penalties()
        outputs = np.array([*chain(*self.values.values()), *self.penalties.values()], np.int64)
        self.tape, index = self._builder.tape().pruned(outputs, self._builder.inputs)
        self.values = {name: index[own].tolist() for name, own in self.values.items()}
        self.penalties = {name: int(index[own]) for name, own in self.penalties.items()}

    def _add(self, name: str, setting: Parameter) -> None:
        builder = self._builder
        if setting.edges is not None:
            self.values[name] = self.shapes.add(name)
            return
        self.values[name] = [parse_formula(text, builder, self._value_of) for text in setting.formulas]
        if not isinstance(setting.formula, str):
            self._known |= {f"{name}[{index}]": value for index, value in enumerate(self.values[name])}
        else:
            self._known[name] = self.values[name][0]
        if setting.constraint is None:
            return
        centre, width = setting.auxdata or [0.0], setting.sigmas or [1.0]
        if setting.constraint is not NORMAL or {len(centre), len(width), len(self.values[name])} != {1}:
            raise InputError(
                "only one formula with one normal constraint makes a penalty. Change it to that."
            )
        distance = builder.apply(Operation.SUBTRACT, self._known[name], builder.constant(float(centre[0])))
        # A division always makes a node, which is what the kernels take as a penalty.
        self.penalties[name] = builder.apply(Operation.DIVIDE, distance, builder.constant(float(width[0])))

    def _value_of(self, name: str) -> int:
        if name not in self._known:
            raise InputError(f"'{name}' is not declared as a parameter. {suggest(name, self._known)}")
        return self._known[name]

    def _check_start(
        self, settings: Mapping[str, Parameter], parameters: ParameterTable, problems: Problems
    ) -> None:
        values = np.array(self.tape.values(parameters.inits))
        undefined = [name for name, own in self.values.items() if not np.isfinite(values[own]).all()]
        undefined += [name for name, own in self.penalties.items() if not np.isfinite(values[own])]
        for name in undefined:
            inputs = settings[name].formula_names
            if not set(inputs) & set(undefined):
                places = [self.values.get(other, [self._known[other]])[0] for other in inputs]
                start = some([f"{other} = {values[at]:g}" for other, at in zip(inputs, places, strict=True)])
                message = f"its formula is undefined at the start, where {start or 'it has no parameter'}"
                problems.error(message, "Start the parameters elsewhere, or correct it.", modifier=name)
