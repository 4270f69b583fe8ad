"""What <ConstraintTerm> and <Function> elements make of a model."""

import xml.etree.ElementTree as ET
from dataclasses import replace

from limitflow.formats.root.formulas import from_root
from limitflow.formats.root.from_root import ALPHA
from limitflow.formats.root.interpolations import Interpolation, Varied, interpolated
from limitflow.formats.root.variables import declared_variable, split_arguments
from limitflow.formats.translation import Translation
from limitflow.foundation.errors import InputError
from limitflow.model.constraints import NORMAL, POISSON
from limitflow.model.edits import with_modifiers, with_settings
from limitflow.model.formula_words import spelled, substituted
from limitflow.model.modifiers import Histosys, Modifier, Normfactor, Normsys
from limitflow.model.specification import Parameter, Sample, Specification

#: ROOT's "uniform" constraint is a Gaussian of this width.
_UNIFORM_WIDTH = 100.0
#: It holds the parameter of a Gamma term below this, and its datum too.
_GAMMA_LIMIT = 10.0


def function_settings(top: ET.Element, translation: Translation) -> dict[str, Parameter]:
    """Return the formulas, and the parameters that they declare."""
    settings: dict[str, Parameter] = {}
    for function in top.iter("Function"):
        with translation.catching(f'<Function Name="{function.get("Name")}">'):
            declared = dict(map(declared_variable, split_arguments(function.get("Dependents", ""))))
            formula = substituted(from_root(function.get("Expression", ""), list(declared)), {"Lumi": "lumi"})
            settings = {name: own for name, own in declared.items() if own and name != "Lumi"} | settings
            settings[function.attrib["Name"]] = Parameter(formula=formula or "?")
    return settings


def with_constraint_terms(
    model: Specification, measurement: ET.Element, translation: Translation
) -> Specification:
    for term in measurement.iter("ConstraintTerm"):
        for name in (term.text or "").split():
            with translation.catching("<ConstraintTerm>"):
                model = _with_term(model, name, term, translation)
    return model


def _with_term(model: Specification, stem: str, term: ET.Element, translation: Translation) -> Specification:
    name, kind, error = ALPHA + stem, term.attrib["Type"], float(term.get("RelativeUncertainty", 0.0))
    users = {type(own) for sample in model.samples for own in sample.modifiers if own.name == name}
    if not users:
        translation.note("As in ROOT, a <ConstraintTerm> does nothing unless it has a variation's Name", stem)
    elif kind == "NoConstraint":
        translation.note("As in ROOT, NoConstraint does nothing. Uniform takes a constraint away", stem)
    elif kind == "Uniform":
        return with_settings(model, name, constraint=NORMAL, sigmas=[_UNIFORM_WIDTH])
    elif kind != "Gaussian" and Histosys in users:
        translation.note(f"As in ROOT, a {kind} <ConstraintTerm> leaves a HistoSys as it is", stem)
    if kind in ("Gaussian", "NoConstraint") or Normsys not in users:
        return model
    if error <= 0.0:
        raise InputError(f"the {kind} term of '{stem}' needs a positive RelativeUncertainty. Add it.")
    if kind == "LogNormal":
        given = model.parameters.get(name, Parameter())
        model = with_settings(
            model,
            name,
            constraint=NORMAL,
            inits=given.inits or [0.0],
            auxdata=[0.0],
            sigmas=[1.0],
            bounds=[[-5.0, 5.0]],
        )
        return _through_formula(model, stem, f"({1.0 + error!r}**{spelled(name)} - 1) / {error!r}")
    if (events := error**-2) > _GAMMA_LIMIT:
        translation.note(
            f"As in ROOT, the datum stops at 10, which pulls the factor to {10 / events:.2g}", stem
        )
    given = model.parameters.get(beta := f"beta_{stem}", Parameter())
    constraint = {"constraint": POISSON, "auxdata": [min(events, _GAMMA_LIMIT)], "factors": [events]}
    model = with_settings(model, beta, inits=given.inits or [1.0], bounds=[[0.0, _GAMMA_LIMIT]], **constraint)
    return _through_formula(model, stem, f"({spelled(beta)} - 1) / {error!r}")


def _through_formula(model: Specification, stem: str, formula: str) -> Specification:
    """Let a formula take the place of the parameter in every normsys of a name."""
    settings = {**model.parameters, (alpha := f"alphaOfBeta_{stem}"): Parameter(formula=formula)}

    def factor(own: Modifier, _: Sample) -> list[Modifier]:
        if not isinstance(own, Normsys):
            return [own]
        varied = Varied(Interpolation.POLYNOMIAL_EXPONENTIAL, alpha, own.up, own.down)
        settings[name := f"{stem} from {own.down!r} to {own.up!r}"] = Parameter(
            formula=interpolated(1.0, [varied])
        )
        return [Normfactor(name)]

    return replace(with_modifiers(model, [ALPHA + stem], factor), parameters=settings)
