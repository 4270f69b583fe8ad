"""The `histfactory_dist` distributions of an HS3 document as samples, read as ROOT reads them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from limitflow.formats.hs3.document import Hs3Channel, Hs3Contents, Hs3Modifier, Hs3Sample, interpolation_of
from limitflow.formats.hs3.variables import Variables
from limitflow.formats.root.from_root import (
    ALPHA,
    SampleDraft,
    add_bin_factors,
    factors_with_errors,
    gamma_names,
    is_beyond_pyhf,
    relative_errors,
    shared_errors,
)
from limitflow.formats.root.interpolations import Interpolation, Varied, interpolated
from limitflow.formats.translation import Translation
from limitflow.foundation.arrays import Bools, Floats
from limitflow.foundation.errors import InputError
from limitflow.model.constraints import NORMAL, POISSON
from limitflow.model.modifiers import Histosys, Modifier, Normfactor, Normsys, Shapefactor
from limitflow.model.specification import Parameter, Sample

PER_BIN = ("shapefactor", "shapesys", "staterror")
_NATIVE = {Normsys: Interpolation.POLYNOMIAL_EXPONENTIAL, Histosys: Interpolation.POLYNOMIAL_LINEAR}
_BY_THE_STANDARD = "These interpolate as the file says, although ROOT 6.40 does not read that"
_BY_THE_CHANNEL = (
    'As in ROOT 6.40, MC statistics are {} here, whatever the modifier says. Add "staterror": '
    '{{"constraint_type": "{}"}} to the distribution to change that'
)

Carrier = tuple[SampleDraft, Hs3Sample, Hs3Modifier]
_Variation = tuple[Normsys | Histosys, Interpolation]


@dataclass(slots=True)
class ChannelReader:
    parameters: Variables
    translation: Translation
    shared: Collection[str]  # the per-bin parameters that several channels name
    apart: Mapping[str, str]  # the constraint that the likelihood lists for a parameter
    owners: dict[str, tuple[str, ...]] = field(default_factory=dict)  # the set of each per-bin parameter
    labels: dict[tuple[str, ...], str] = field(default_factory=dict)  # the name of each such set
    bin_names: dict[str, str] = field(default_factory=dict)  # ours, for each per-bin parameter

    def samples(self, channel: Hs3Channel, name: str) -> list[Sample]:
        samples = []
        per_bin: dict[tuple[str, ...], list[Carrier]] = {}
        variations: list[list[_Variation]] = []
        for entry in channel.samples:
            samples.append(sample := SampleDraft(entry.name, np.array(entry.data.contents), []))
            variations.append([])
            for modifier in (own for own in entry.modifiers if not self.translation.drops(own.name)):
                with self.translation.catching(
                    f"channel '{name}', sample '{entry.name}', modifier '{modifier.name}'"
                ):
                    if modifier.type in PER_BIN:
                        gammas = gammas_of(modifier, name, sample.nominal.size)
                        per_bin.setdefault(gammas, []).append((sample, entry, modifier))
                    elif modifier.type in ("normsys", "histosys"):
                        variations[-1].append(self._variation(modifier, channel))
                    else:
                        sample.modifiers.append(self._factor(modifier, channel))
        for sample, own in zip(samples, variations, strict=True):
            with self.translation.catching(f"channel '{name}', sample '{sample.name}'"):
                self._add_variations(sample, own, f"{name}_{sample.name}")
        for gammas, carriers in per_bin.items():
            with self.translation.catching(f"channel '{name}', modifier '{carriers[0][2].name}'"):
                self._add_per_bin(gammas, carriers, channel, name)
        return [Sample(*sample) for sample in samples]

    def _factor(self, modifier: Hs3Modifier, channel: Hs3Channel) -> Modifier:
        name, variables = modifier.parameter or modifier.name, self.parameters
        if modifier.type not in ("normfactor", "custom"):
            raise InputError(
                f"its type '{modifier.type}' is not known. Correct it, or give --drop {modifier.name}."
            )
        if modifier.type == "custom" or name in variables.functions:
            variables.declare(name, channel.centres())
        else:
            variables.settings.setdefault(name, variables.setting([name], 1.0, -3.0, 5.0))
            self._constrain(name, modifier.constraint, 1.0)
        return Shapefactor(name) if isinstance(variables.settings[name].formula, list) else Normfactor(name)

    def _variation(self, modifier: Hs3Modifier, channel: Hs3Channel) -> _Variation:
        name, variables = modifier.parameter or ALPHA + modifier.name, self.parameters
        if name in variables.functions:
            variables.declare(name)
        else:
            variables.settings.setdefault(name, variables.setting([name], 0.0, -5.0, 5.0))
        self._constrain(name, modifier.constraint or "Gauss", 0.0)
        key = channel.default_interpolation if modifier.interpolation is None else modifier.interpolation
        variation, interpolation = (
            _variation(modifier, name),
            interpolation_of(key, of_rate=modifier.type == "normsys"),
        )
        if interpolation is not _NATIVE[type(variation)] and not (
            modifier.type == "normsys" and isinstance(key, int)
        ):
            self.translation.note(_BY_THE_STANDARD, modifier.name)
        return variation, interpolation

    def _constrain(self, name: str, constraint: str | None, centre: float) -> None:
        variables, setting = self.parameters, self.parameters.settings[name]
        if constraint == "Gauss" and f"{name}Constraint" in variables.distributions:
            constraint = f"{name}Constraint"
        if constraint == "Const":
            variables.settings[name] = replace(setting, fixed=True)
        elif constraint == "Gauss" and not setting.formula:
            datum = variables.value(f"nom_{name}")
            auxdata = [centre if datum is None else datum]
            variables.settings[name] = replace(setting, constraint=NORMAL, auxdata=auxdata, sigmas=[1.0])
        elif constraint in ("Poisson", "Lognormal", "LogNormal"):
            raise InputError(
                f"ROOT rejects the constraint type {constraint} here. Name a distribution in its place."
            )
        elif constraint not in (None, "Gauss"):
            variables.add_constraint(str(constraint), None if setting.formula else name)

    def _add_variations(self, sample: SampleDraft, variations: list[_Variation], stem: str) -> None:
        """If one of a kind needs a formula, all of that kind go into it, since their order matters."""
        settings = self.parameters.settings
        for kind, native in _NATIVE.items():
            own = [(variation, code) for variation, code in variations if type(variation) is kind]
            if all(code is native and not settings[variation.name].formula for variation, code in own):
                sample.modifiers.extend(variation for variation, _ in own)
            elif kind is Normsys:
                rates = [Varied(code, rate.name, float(rate.up), float(rate.down)) for rate, code in own]  # type: ignore[arg-type]
                settings[f"{stem} rate"] = Parameter(formula=interpolated(1.0, rates))
                sample.modifiers.append(Normfactor(f"{stem} rate"))
            else:
                settings[f"{stem} shape"] = Parameter(formula=_as_formulas(sample.nominal, own))
                sample.modifiers.append(Shapefactor(f"{stem} shape"))

    def _add_per_bin(
        self, gammas: tuple[str, ...], carriers: list[Carrier], channel: Hs3Channel, name: str
    ) -> None:
        modifier = carriers[0][2]
        if not any(modifier.constraints) and any(found := list(map(self.apart.get, gammas))):
            modifier.constraints = found
        relative = modifier.data.vals if modifier.data else []
        order = channel.factor_order()
        if len(gammas) != order.size or len(relative) not in (0, order.size):
            raise InputError(f"the channel has {order.size} bins. Give as many parameters and values.")
        if len(set(gammas)) < len(gammas) or any(
            self.owners.setdefault(own, gammas) != gammas for own in gammas
        ):
            raise InputError("it shares some of its factors with other bins. Write it as a custom modifier.")
        label = f"staterror_{name}" if modifier.type == "staterror" else modifier.name
        label = self.labels.setdefault(gammas, f"{label}_{name}" if label in self.labels.values() else label)
        ordered, samples = [gammas[index] for index in order], [sample for sample, _, _ in carriers]
        self.bin_names |= {gamma: f"{label}[{index}]" for index, gamma in enumerate(ordered)}
        setting, constant = (
            self.parameters.setting(ordered, 1.0, 0.0, 1000.0),
            self.parameters.are_constant(ordered),
        )
        inits, yields = np.array(setting.inits), np.array([sample.nominal for sample in samples])
        if modifier.type != "staterror" and not any(relative) and not any(modifier.constraints):
            constraint = Parameter()
        else:
            errors, is_poisson, centres = self._constraints(ordered, carriers, channel, constant)
            constraint = factors_with_errors(errors, poisson=is_poisson)
            usual = np.array(constraint.auxdata)
            constant, auxdata = errors <= 0.0, np.where(np.isnan(centres), usual, centres)
            is_usual = np.all(inits[constant] == 1.0) and not is_beyond_pyhf(samples, errors)
            if is_usual and gammas[0] not in self.shared:
                own = add_bin_factors(
                    label,
                    samples,
                    shared_errors(yields, errors),
                    poisson=is_poisson,
                    translation=self.translation,
                )
                if own:
                    moved = None if np.allclose(auxdata, usual, rtol=1e-12) else auxdata
                    self.parameters.settings[label] = replace(
                        setting, constraint=own.constraint, auxdata=moved
                    )
                return
            constraint = replace(constraint, auxdata=auxdata)
        for sample in samples:
            sample.modifiers.append(Shapefactor(label))
        # A set has only one `fixed`, so bounds hold its single members.
        bounds = np.where(constant[:, None], inits[:, None], np.array(setting.bounds)).tolist()
        whole = replace(constraint, inits=setting.inits, bounds=bounds, fixed=bool(constant.all()) or None)
        self.parameters.settings.setdefault(label, whole)

    def _constraints(
        self, gammas: list[str], carriers: list[Carrier], channel: Hs3Channel, constant: Bools
    ) -> tuple[Floats, bool, Floats]:
        """Return the relative errors, which are 0 for constant factors, the kind, and any auxiliary data."""
        modifier, order, variables = carriers[0][2], channel.factor_order(), self.parameters
        kind = modifier.constraint
        if modifier.type == "staterror":
            stored = [entry.data for _, entry, _ in carriers]
            errors = np.array([data.errors or np.sqrt(np.abs(data.contents)) for data in stored])
            relative = relative_errors(np.array([data.contents for data in stored]), errors)[order]
            constant = constant | (relative < channel.staterror.threshold)
            if kind != "Const":
                kind = channel.staterror.constraint
                if modifier.constraint not in (None, kind) and not modifier.constraints:
                    self.translation.note(_BY_THE_CHANNEL.format(kind, modifier.constraint), channel.name)
        else:
            relative = np.array((modifier.data and modifier.data.vals) or np.zeros(order.size))[order]
        if kind in ("Lognormal", "LogNormal"):
            raise InputError("ROOT rejects log-normal constraints on per-bin factors. Use Gauss or Poisson.")
        is_poisson = kind == "Poisson"
        centres = np.array([variables.value(f"nom_{gamma}") for gamma in gammas], float)
        kinds = set()
        for index, place in enumerate(order if len(modifier.constraints) == order.size else ()):
            if pdf := modifier.constraints[place]:
                found = variables.read_constraint(variables.constraint(pdf), gammas[index])[1]
                kinds.add(found["constraint"])
                is_poisson, centres[index] = found["constraint"] is POISSON, found["auxdata"][0]
                relative[index] = (
                    max(found["factors"][0], 1e-100) ** -0.5 if is_poisson else found["sigmas"][0]
                )
            elif modifier.type == "shapefactor" and not constant[index]:
                kinds.add(None)
        if kinds not in (set(), {NORMAL}, {POISSON}):
            raise InputError("its factors need one kind of constraint, Gaussian or Poisson. Give them that.")
        constant = constant | (kind == "Const")
        if relative[constant].any():
            self.translation.note("Per-bin factors that the file holds constant are fixed", modifier.name)
        return relative * ~constant, is_poisson, np.where(constant | (relative <= 0.0), np.nan, centres)


def gammas_of(modifier: Hs3Modifier, channel: str, bins: int) -> tuple[str, ...]:
    stem = f"stat_{channel}" if modifier.type == "staterror" else modifier.name
    return tuple(modifier.parameters or gamma_names(stem, bins))


def _as_formulas(nominal: Floats, variations: list[_Variation]) -> list[str]:
    """Return each bin's yield over its nominal one. An empty bin gets the nominal yield 1."""
    if {np.size(side) for own, _ in variations for side in (own.up, own.down)} != {nominal.size}:
        raise InputError(f"a histosys does not have the sample's {nominal.size} bins. Correct it.")
    sides = [(code, own.name, np.array([own.up, own.down]).T.tolist()) for own, code in variations]
    formulas = []
    for index, value in enumerate(nominal.tolist()):
        varied = [Varied(code, name, *own[index]) for code, name, own in sides]
        formulas.append(f"{interpolated(value, varied)} / {value or 1.0!r}")
    nominal[nominal == 0.0] = 1.0
    return formulas


def _variation(modifier: Hs3Modifier, name: str) -> Normsys | Histosys:
    up, down = (modifier.data.hi, modifier.data.lo) if modifier.data else (None, None)
    if modifier.type == "normsys" and isinstance(up, float) and isinstance(down, float):
        return Normsys(name, up=up, down=down)
    if modifier.type == "histosys" and isinstance(up, Hs3Contents) and isinstance(down, Hs3Contents):
        return Histosys(name, up.contents, down.contents)
    raise InputError("its data lack `hi` and `lo`. Give numbers for a normsys, `contents` for a histosys.")
