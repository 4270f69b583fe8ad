"""How large an input may be. Each limit lies well above what analyses use."""

from enum import Enum

from limitflow.foundation.errors import InputError
from limitflow.foundation.problems import Problem

_MB = 10**6


class SizeLimit(Enum):
    FILE_SIZE = (1000 * _MB, "bytes in a JSON file or an archive")
    TEXT_SIZE = (32 * _MB, "bytes in a YAML file, table, datacard or XML file")
    UNPACKED_SIZE = (2000 * _MB, "bytes in an unpacked archive")
    COMPRESSION = (400, "unpacked bytes for each packed byte")  # for archives that unpack to over 50 MB
    MEMBERS = (100_000, "files in an archive or folder")
    NESTING = (200, "levels of nesting")  # the JSON parser enforces the same depth by itself
    JSON_CONTAINERS = (20_000_000, "lists and objects in a JSON file")
    YAML_NODES = (1_000_000, "YAML values, counting every use of an alias")
    COPIED_SIZE = (50 * _MB, "bytes copied by the `copy` operations of one patch")
    HISTOGRAM_SIZE = (256 * _MB, "bytes in an unpacked ROOT histogram")
    FORMULA_SIZE = (1_000_000, "characters in a formula")
    FORMULA_NESTING = (50, "levels of nesting in a formula")
    SERIES = (100_000, "masses in a series")
    BINS = (1_000_000, "bins")
    FACTORS = (50_000_000, "factors, counting each bin of each sample that one multiplies")
    PARAMETERS = (1_000_000, "parameters")
    DERIVATIVES = (500_000_000, "for P × (P + bins), where P counts the parameters that are not per bin")

    def __init__(self, most: int, unit: str) -> None:
        self.most = most
        self.unit = unit

    def enforce(self, amount: int, origin: object) -> None:
        """Refuse `origin` if `amount` is past this limit."""
        if amount > self.most:
            remedy = "Check that this is the right input, or split it into smaller ones."
            raise InputError(Problem(f"past the limit of {self.most:,} {self.unit}", remedy, str(origin)))
