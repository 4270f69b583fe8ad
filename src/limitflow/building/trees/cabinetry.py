"""A configuration of cabinetry, as the sections of an analysis.yaml that builds the same model."""

import ast
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from limitflow.foundation.errors import InputError
from limitflow.foundation.yaml_files import YamlFile, as_list

Entry = Mapping[str, Any]


def is_cabinetry(path: Path) -> bool:
    content = YamlFile(path).content if path.suffix.lower() in (".yaml", ".yml") else None
    return isinstance(content, dict) and {"General", "Regions", "Samples"} <= content.keys()


def from_cabinetry(path: Path, folder: Path) -> tuple[str, list[str]]:
    """Return the YAML, to be saved in `folder`, and notes. Its paths start at the working folder."""
    try:
        converter = _Converter(YamlFile(path).content, folder)
        sections = converter.sections()
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise InputError(
            f"{path}: an entry is missing or faulty ({error}). Check it with cabinetry."
        ) from None
    text = yaml.safe_dump(sections, sort_keys=False, default_flow_style=None, allow_unicode=True, width=110)
    return text, converter.notes


class _Converter:
    def __init__(self, config: Entry, folder: Path) -> None:
        self.config, self.folder, self.notes = config, folder, list[str]()
        self.general, self.regions = config["General"], {str(own["Name"]): own for own in config["Regions"]}
        self.samples = {str(own["Name"]): own for own in config["Samples"] if not own.get("Data")}
        self.has_trees = any("Variable" in own for own in self.regions.values())
        # A sample's filter takes the place of the region's, where ours would add to it.
        self.selects_by_sample = any("Filter" in own for own in config["Samples"])

    def sections(self) -> dict[str, Any]:
        factors, poi = self.config.get("NormFactors") or [], self.general.get("POI")
        signals = {name for own in factors if own["Name"] == poi for name in self._samples_of(own)}
        (data,) = (own for own in self.config["Samples"] if own.get("Data"))
        samples = {
            name: self._source(own) | ({"mc_statistics": False} if own.get("DisableStaterror") else {})
            for name, own in self.samples.items()
        }
        free = {own["Name"]: self._factor(own) for own in factors}
        fixed = {own["Name"]: float(own["Value"]) for own in self.general.get("Fixed") or ()}
        sections = {
            "channels": {name: self._channel(own) for name, own in self.regions.items()},
            "data": self._source(data),
            "signal": {name: own for name, own in samples.items() if name in signals},
            "backgrounds": {name: own for name, own in samples.items() if name not in signals},
            "poi": poi,
            "free": free,
            "uncertainties": self._uncertainties(),
            "mc_statistics": {"signal": "shared"},
            "fix": fixed,
        }
        return {key: own for key, own in sections.items() if own}

    def _samples_of(self, entry: Entry) -> list[str]:
        return list(map(str, as_list(entry.get("Samples", list(self.samples)))))

    def _regions_of(self, entry: Entry) -> list[str]:
        return list(map(str, as_list(entry.get("Regions", list(self.regions)))))

    def _channel(self, region: Entry) -> dict[str, Any] | None:
        if not self.has_trees:
            return None
        select = (
            {"select": _formula(region["Filter"])}
            if "Filter" in region and not self.selects_by_sample
            else {}
        )
        return select | {
            "observable": _formula(region["Variable"]),
            "bins": list(map(float, region["Binning"])),
        }

    def _factor(self, entry: Entry) -> dict[str, Any]:
        factor: dict[str, Any] = {
            "samples": self._samples_of(entry),
            **({"channels": self._regions_of(entry)} if "Regions" in entry else {}),
        }
        factor |= {"start": float(entry["Nominal"])} if "Nominal" in entry else {}
        return factor | ({"range": list(map(float, entry["Bounds"]))} if "Bounds" in entry else {})

    def _source(self, sample: Entry) -> dict[str, Any]:
        """Return one part for all regions if they read the same, and else one for each."""
        parts = {name: self._part(sample, self.regions[name], {}) for name in self._regions_of(sample)}
        first, *others = parts.values()
        if all(own == first for own in others):
            return first | ({"channels": list(parts)} if "Regions" in sample else {})
        return {"sum": [own | {"channels": name} for name, own in parts.items()]}

    def _part(self, sample: Entry, region: Entry, template: Entry) -> dict[str, Any]:
        given = {"VariationPath": self.general.get("VariationPath", ""), **region, **sample, **template}
        places = []
        for path in as_list(given.get("SamplePath", "")):
            values = {
                "SamplePath": path,
                "RegionPath": given.get("RegionPath", ""),
                "VariationPath": given["VariationPath"],
            }
            places.append(str(self.general["InputPath"]).format(**values))
        if not self.has_trees:
            located = [
                {"file": self._path(file), "histogram": name}
                for file, _, name in (own.rpartition(":") for own in places)
            ]
            return located[0] if len(located) == 1 else {"sum": located}
        part: dict[str, Any] = {"file": list(map(self._path, places)), "tree": given["Tree"]}
        part |= {"weight": _formula(given["Weight"])} if "Weight" in given else {}
        part |= {"observable": _formula(template["Variable"])} if "Variable" in template else {}
        is_selected = "Filter" in template or (self.selects_by_sample and "Filter" in given)
        return part | ({"select": _formula(given["Filter"])} if is_selected else {})

    def _path(self, written: str) -> str:
        return (
            written
            if Path(written).is_absolute()
            else os.path.relpath(Path(written).resolve(), self.folder.resolve())
        )

    def _uncertainties(self) -> dict[str, list[dict[str, Any]]]:
        found: dict[str, list[dict[str, Any]]] = {}
        for systematic in self.config.get("Systematics") or ():
            entries = found.setdefault(str(systematic.get("ModifierName", systematic["Name"])), [])
            for sample in self._samples_of(systematic):
                for region in self._regions_of(systematic):
                    if region in self._regions_of(self.samples[sample]):
                        _merge(entries, self._effect(systematic, sample, region), sample, region)
            if "Smoothing" in systematic:
                self.notes.append(
                    f"{systematic['Name']} is smoothed limitflow's way, which is not quite 353QH."
                )
        return found

    def _effect(self, systematic: Entry, sample: str, region: str) -> dict[str, Any]:
        sides = {"up": systematic["Up"], "down": systematic["Down"]}
        if systematic["Type"] == "Normalization":
            return {"rate": [1.0 + float(sides[side]["Normalization"]) for side in ("down", "up")]}
        effect: dict[str, Any] = {}
        nominal = self._part(self.samples[sample], self.regions[region], {})
        for side, template in sides.items():
            if template.get("Symmetrize"):
                effect["one_sided"] = "mirror-apart"
            else:
                varied = self._part(self.samples[sample], self.regions[region], template)
                changes = {key: own for key, own in varied.items() if own != nominal.get(key)}
                effect[side] = (
                    changes
                    if self.has_trees and changes
                    else varied | ({} if self.has_trees else {"id": sample})
                )
        smoothing = systematic.get("Smoothing")
        is_smoothed = (
            smoothing and sample in self._samples_of(smoothing) and region in self._regions_of(smoothing)
        )
        return effect | ({"smooth": True} if is_smoothed else {})


def _merge(entries: list[dict[str, Any]], effect: dict[str, Any], sample: str, region: str) -> None:
    """Add a region to an entry that says the same of this sample, or else add an entry."""
    for entry in entries:
        if entry == {"samples": sample, "channels": entry["channels"], **effect}:
            entry["channels"].append(region)
            return
    entries.append({"samples": sample, "channels": [region], **effect})


def _formula(text: Any) -> str:
    """Respell NumPy's logic and indices."""
    try:
        return ast.unparse(_Respelling().visit(ast.parse(str(text).strip(), mode="eval")))
    except SyntaxError:
        raise ValueError(f"'{text}' is no formula") from None


def _is_truth(node: ast.AST) -> bool:
    return isinstance(node, ast.Compare | ast.BoolOp) or isinstance(getattr(node, "op", None), ast.Not)


class _Respelling(ast.NodeTransformer):
    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        a, b = (f"({ast.unparse(own)})" for own in (node.left, node.right))
        truths = [*map(_is_truth, (node.left, node.right))]
        match node.op, truths, getattr(node.right, "value", None):
            case ast.BitOr() | ast.Add(), [True, True], _:
                text = f"{a} or {b}"
            case ast.BitXor(), [True, True], _:
                text = f"{a} != {b}"
            case ast.Mult(), [True, True], _:
                text = f"{a} and {b}"
            case ast.BitAnd(), _, _ if any(truths):
                text = " and ".join(
                    own if is_truth else f"{own} % 2" for own, is_truth in zip((a, b), truths, strict=True)
                )
            case ast.BitAnd(), _, int(mask):
                bits = (2**bit for bit in range(mask.bit_length()) if mask >> bit & 1)
                text = " + ".join(f"floor({a} / {own}) % 2 * {own}" for own in bits) or "0"
            case (
                ast.BitAnd() | ast.BitOr() | ast.BitXor() | ast.LShift() | ast.RShift() | ast.FloorDiv(),
                _,
                _,
            ):
                raise ValueError(
                    f"'{ast.unparse(node)}' works on bits. Write it with comparisons, as in (a > 0) | (b > 0)"
                )
            case _:
                return node
        return ast.parse(text, mode="eval").body

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        return ast.UnaryOp(ast.Not(), node.operand) if isinstance(node.op, ast.Invert) else node

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        return ast.Subscript(
            node.value, node.slice.elts[-1] if isinstance(node.slice, ast.Tuple) else node.slice
        )

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        name = ast.unparse(node.func).rpartition(".")[2]
        if name == "where" and len(node.args) == 3:
            return ast.IfExp(*node.args)
        return ast.Call(
            ast.Name({"maximum": "max", "minimum": "min"}.get(name, name.replace("arc", "a"))), node.args, []
        )
