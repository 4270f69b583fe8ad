"""What scales each process: the POI `r`, or the maps of Combine's multiSignalModel."""

import re
from collections.abc import Sequence

from limitflow.formats.combine.card import Card, Column
from limitflow.formats.combine.nuisance_edits import compiled
from limitflow.formats.combine.words import is_number
from limitflow.formats.root.formulas import from_root
from limitflow.formats.root.variables import declared_variable, split_arguments
from limitflow.foundation.errors import InputError
from limitflow.model.formula_words import spelled
from limitflow.model.specification import Parameter

_FUNCTION = re.compile(r"(?P<kind>expr|prod|sum)::(?P<name>[^(]+)\((?P<arguments>.*)\)")
_FORM = "Write it like '.*/ggH:r_gg[1,-5,5]'."


class PhysicsModel:
    def __init__(self, card: Card, maps: Sequence[str]) -> None:
        self.pois: list[str] = [] if maps else ["r"]
        self.settings = {} if maps else {"r": Parameter(inits=[1.0], bounds=[[0.0, 20.0]])}
        #: A name, or "0" for a process that is left out. The others have no scale.
        self.scales: dict[Column, str] = {} if maps else {own: "r" for own in card.columns if own.is_signal}
        for text in maps:
            try:
                self._read(text.strip(), card)
            except InputError as error:
                raise InputError(f"--map '{text}': {error}") from None
        self.pois = [name for name in self.pois if name in self.settings]
        if not self.pois:
            raise InputError(f"no --map defines a parameter of interest. {_FORM}")

    def _read(self, text: str, card: Card) -> None:
        patterns, colon, scale = re.sub(r"^(--PO[ =]+)?map=", "", text).partition(":")
        if not colon:
            raise InputError(f"it has no colon. {_FORM}")
        name, equals, function = scale.partition("=")
        if equals:
            self._define(function.replace(";", ":"))
        elif scale not in ("0", "1"):
            name = self._declare(scale)
            self.pois += [] if name in self.pois else [name]
        expressions = list(map(compiled, patterns.split(",")))
        found = [
            own for own in card.columns if any(e.match(f"{own.channel}/{own.process}") for e in expressions)
        ]
        if not found and not equals and "[" not in scale:  # or else it may only be there to declare its name
            raise InputError("it matches no CHANNEL/PROCESS of the card. Correct it.")
        for column in found:  # the last map wins
            self.scales[column] = name
            if name == "1":
                del self.scales[column]

    def _declare(self, text: str) -> str:
        name, setting = declared_variable(text)
        if setting:
            self.settings.setdefault(name, setting)
        return name

    def _define(self, text: str) -> None:
        if not (found := _FUNCTION.fullmatch(text)):
            raise InputError(
                """only expr, prod and sum are read. Write it like name=expr;;name("@0*@1",a,b)."""
            )
        arguments = split_arguments(found["arguments"])
        if found["kind"] == "expr":
            formula = from_root(arguments[0].strip("\"'"), list(map(self._declare, arguments[1:])))
        else:
            terms = (own if is_number(own) else spelled(self._declare(own)) for own in arguments)
            formula = (" * " if found["kind"] == "prod" else " + ").join(terms)
        self.settings[found["name"]] = Parameter(formula=formula)
