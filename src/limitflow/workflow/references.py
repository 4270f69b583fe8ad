"""The tables that analysis.yaml names: cross sections from theory, and published limits."""

from collections.abc import Sequence

from limitflow.formats.cross_sections import PICOBARNS, Values, read_cross_sections, read_published
from limitflow.foundation.errors import InputError
from limitflow.results.analyses import CrossSection, PublishedLimits
from limitflow.workflow.analysis import Analysis


class Theory:
    """The cross section that mu = 1 stands for."""

    def __init__(self, analysis: Analysis, axes: Sequence[str]) -> None:
        self._settings = settings = analysis.settings.cross_sections
        self._table = read_cross_sections(analysis.path(settings.file), axes) if settings.file else None
        self.unit = self._table.unit if self._table else None

    def at(self, point: Values) -> CrossSection | None:
        if self._table is None:
            return None
        value = self._settings.scale * self._table.at(point)[0]
        return CrossSection(value, value * self.relative_uncertainty(point))

    def relative_uncertainty(self, point: Values) -> float:
        value, uncertainty = self._table.at(point) if self._table else (1.0, 0.0)
        return self._settings.uncertainty or round(uncertainty / value, 10)


class Paper:
    """Published limits: on mu, or on the cross section in the unit of the theory."""

    def __init__(self, analysis: Analysis, axes: Sequence[str], unit: str | None) -> None:
        name = analysis.settings.published
        self._table = read_published(analysis.path(name), axes) if name else None
        self._scale = 1.0
        if self._table and self._table.unit:
            if unit is None or self._table.unit not in PICOBARNS:
                raise InputError(
                    f"{analysis.yaml.where('published')}: these limits are in {self._table.unit}. To compare "
                    "with them, give `cross_sections`, and both tables in a unit such as pb or fb."
                )
            self._scale = PICOBARNS[self._table.unit] / PICOBARNS[unit]

    def at(self, point: Values) -> PublishedLimits | None:
        if self._table is None or (limits := self._table.at(point)) is None:
            return None
        observed, expected = (limit and limit * self._scale for limit in limits)
        return PublishedLimits(observed, expected, as_cross_section=self._table.unit is not None)
