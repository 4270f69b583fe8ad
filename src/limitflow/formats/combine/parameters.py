"""The parameters and formulas of a datacard, with Combine's constraints, starts and ranges."""

from dataclasses import replace
from math import exp, inf, lgamma, log

from limitflow.formats.combine.card import Card, Definition, Nuisance, Param
from limitflow.formats.combine.physics_model import PhysicsModel
from limitflow.formats.translation import Translation
from limitflow.foundation.errors import InputError, suggest
from limitflow.model.constraints import BIFURCATED, NORMAL, POISSON
from limitflow.model.formula_parser import parse_formula
from limitflow.model.specification import Parameter
from limitflow.model.tape import TapeBuilder

#: A gmN reaches as far as its Poisson probability is above this.
_LEAST_PROBABILITY = 1e-12
_UNIT_GAUSSIAN = Parameter(constraint=NORMAL, auxdata=[0.0], sigmas=[1.0])


class CardParameters:
    """The first line to define a name wins, in Combine's order: POIs, constraints, extArg, rateParam."""

    def __init__(
        self, card: Card, physics: PhysicsModel, mass: float | None, translation: Translation
    ) -> None:
        self.settings, self._translation = dict(physics.settings), translation
        self._places = dict.fromkeys(physics.settings, "--map")
        for line in card.constrained:
            with translation.catching(line.place):
                self._constrain(line, physics)
        rate_params = [factor for own in card.rate_params.values() for factor in own]
        definitions: dict[str, Definition] = {}
        for name, definition in (*card.external.items(), *rate_params):
            if definitions.setdefault(name, definition) != definition or name in self._places:
                self._note_idle(name, definition)
        for name, definition in definitions.items():
            self.define(name, _free(definition), definition.place)
        for name, definition in card.penalties.items():
            if not card.shapes:
                problem = "Combine ignores a constr in a card without `shapes`"
                translation.error(definition.place, problem, "Add `shapes * * FAKE`, or remove the line.")
            self.define(name, Parameter(formula=definition.formula, constraint=NORMAL), definition.place)
        if mass is not None:
            self.define("MH", Parameter(formula=repr(mass)), "--mass")
        for name in card.frozen & self.settings.keys():
            self.settings[name] = replace(self.settings[name], fixed=True)
        self._starts: dict[str, float | None] = {}
        for name in self.settings:
            with translation.catching(self._places[name]):
                self.start(name)

    def define(self, name: str, setting: Parameter, place: str = "") -> None:
        self.settings.setdefault(name, setting)
        self._places.setdefault(name, place)

    def start(self, name: str) -> float:
        """Return the value of a parameter or a formula before any fit."""
        if name not in self.settings:
            hint = "Give --mass." if name == "MH" else suggest(name, self.settings)
            raise InputError(f"its formula has '{name}', which no line defines. {hint}")
        if (own := self.settings[name]).formula is None:
            return 0.0 if own.inits is None else float(own.inits[0])
        if name not in self._starts:
            self._starts[name], tape = None, TapeBuilder(0)
            try:
                value = parse_formula(own.formulas[0], tape, lambda other: tape.constant(self.start(other)))
            finally:
                self._starts[name] = 1.0  # if it fails, its users get no blame
            self._starts[name] = tape.constants[value]
        if (start := self._starts[name]) is None:
            raise InputError(f"the formula of '{name}' depends on itself. Break the circle.")
        if not abs(start) < inf:
            self._starts[name] = 1.0
            raise InputError(f"the formula of '{name}' is undefined at the start. Change the starts, or it.")
        return start

    def _constrain(self, line: Nuisance | Param, physics: PhysicsModel) -> None:
        setting, known = _constrained(line), self.settings.get(line.name)
        if line.name in physics.settings and isinstance(line, Nuisance):
            raise InputError(f"'{line.name}' also names a signal strength. Rename it.")
        if known is None or line.name in physics.settings:
            self.settings[line.name], self._places[line.name] = setting, line.place
            return
        keys = ("constraint", "is_constrained", "auxdata", "sigmas", "factors", "asymmetry")
        if any(getattr(known, key) != getattr(setting, key) for key in keys):
            raise InputError(f"{self._places[line.name]} gives '{line.name}' another constraint. Remove one.")
        if isinstance(line, Param):
            self.settings[line.name] = setting

    def _note_idle(self, name: str, definition: Definition) -> None:
        if self._places.get(name) == "--map":
            self._translation.note("As in Combine, this rateParam is the signal strength itself", name)
        elif definition.bounds or definition.formula or name not in self._places:
            self._translation.note(
                "As in Combine, an earlier definition gives the start and the range of", name
            )


def _free(definition: Definition) -> Parameter:
    if definition.formula:
        return Parameter(formula=definition.formula)
    bounds = [list(definition.bounds or (-inf, inf))]
    return Parameter(inits=[definition.start], bounds=bounds, fixed=definition.is_constant or None)


def _constrained(line: Nuisance | Param) -> Parameter:
    if isinstance(line, Param):
        low, high = line.bounds or (line.mean - 4.0 * line.down, line.mean + 4.0 * line.up)
        if not low <= line.mean <= high:
            raise InputError(f"the mean of '{line.name}' is outside its range. Change one of them.")
        normal = replace(
            _UNIT_GAUSSIAN, inits=[line.mean], bounds=[[low, high]], auxdata=[line.mean], sigmas=[line.down]
        )
        return (
            normal
            if line.up == line.down
            else replace(normal, constraint=BIFURCATED, asymmetry=[line.up / line.down])
        )
    values = [effect.value for effect in line.effects.values()]
    match line.kind:
        case "lnU" | "shapeU" | "unif":
            low, high = line.arguments or (-1.0, 1.0)
            return Parameter(inits=[(low + high) / 2], bounds=[[low, high]], is_constrained=False)
        case "gmN":
            (events,) = line.arguments
            bounds = [[_gamma_end(events, 0.8) if events else 0.0, _gamma_end(events, 1.2)]]
            return Parameter(
                inits=[events + 1.0], bounds=bounds, constraint=POISSON, auxdata=[events], factors=[1.0]
            )
        case "gmM":
            if len(set(values)) > 1 or max(values, default=0.0) > 1.0:
                raise InputError(
                    f"a gmM has one relative error of at most 1, unlike '{line.name}'. Correct it."
                )
            error = max(values, default=1.0)
            bounds, events = [[max(0.01, 1.0 - 5.0 * error), 1.0 + 5.0 * error]], error**-2
            return Parameter(
                inits=[1.0], bounds=bounds, constraint=POISSON, auxdata=[events - 1.0], factors=[events]
            )
        case "trG":  # it stops where a yield would turn negative
            low = max([-7.0, *(-1.0 / value for value in values if value > 0.0)])
            high = min([7.0, *(-1.0 / value for value in values if value < 0.0)])
        case _:
            low, high = (-4.0, 4.0) if line.kind == "shape" else (-7.0, 7.0)
    return replace(_UNIT_GAUSSIAN, inits=[0.0], bounds=[[low, high]])


def _gamma_end(events: float, step: float) -> float:
    mean = events + 1.0
    while exp(events * log(mean) - mean - lgamma(events + 1.0)) > _LEAST_PROBABILITY:
        mean *= step
    return mean
