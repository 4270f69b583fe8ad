"""A HistFactory XML configuration as a model, read as ROOT reads it."""

import re
import xml.etree.ElementTree as ET
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from limitflow.formats.histfactory_xml.channels import XmlChannel
from limitflow.formats.histfactory_xml.constraint_terms import function_settings, with_constraint_terms
from limitflow.formats.histfactory_xml.elements import locate, parse_xml
from limitflow.formats.root.from_root import ALPHA, finished_model
from limitflow.formats.translation import Translation, binning_of, files_as_in_root
from limitflow.foundation.errors import suggest
from limitflow.foundation.files import read_file
from limitflow.foundation.problems import repeated
from limitflow.foundation.size_limits import SizeLimit
from limitflow.model.modifiers import FAR
from limitflow.model.specification import Channel, Parameter, Specification

_Settings = dict[str, dict[str, Any]]

_CONSTANT_FACTOR = "ROOT 6.40 rejects the attribute Const of a NormFactor. Here it fixes"
_BLIND_COMMENT = re.compile(rb"<!-- limitflow blind:([\w\s]*)-->")


def read_xml(
    path: Path, *, measurement: str | None = None, drop: Iterable[str] = (), blind: Collection[str] = ()
) -> tuple[Specification, tuple[str, ...]]:
    """Return one measurement, by default the first, and notes. `drop` names parameters to leave out.

    The data of `blind` channels are not read.
    """
    translation = Translation(path, drop)
    top, elements = _parse(path, translation)
    chosen = _choose(top, measurement, translation)
    _leave_out(elements, translation)
    functions = function_settings(top, translation)
    settings = _settings(chosen, elements, functions)
    for name in [name for name in settings if name.startswith(ALPHA)]:
        if translation.drops(name.removeprefix(ALPHA)):
            del settings[name]
    constant = {name for name, setting in settings.items() if setting.get("fixed")}
    with files_as_in_root(translation) as files:
        owners = ({part.attrib["Name"] for part in element.iter("ShapeSys")} for element in elements)
        per_bin: dict[str, Parameter] = {}
        shared = repeated(name for own in owners for name in own)
        channels = [XmlChannel(element, path, files, translation, per_bin, shared) for element in elements]
        for channel in channels:
            channel.find_histograms(is_blind=channel.name in blind)
    translation.raise_errors()
    samples = {channel.name: channel.samples(constant) for channel in channels}

    for name in settings.keys() & {name for channel in channels for name in channel.gammas}:
        if settings.pop(name).get("inits", [1.0]) != [1.0]:
            translation.error("<ParamSetting>", f"'{name}' is one bin of a set", "Leave its value at 1.")
    for name, gammas in (item for channel in channels for item in channel.free_gammas.items()):
        if any(gamma in settings for gamma in gammas):
            given = [settings.pop(gamma, {}) for gamma in gammas]
            inits = [own.get("inits", [1.0])[0] for own in given]
            bounds = [
                [init, init] if own.get("fixed") else [0.0, FAR]
                for own, init in zip(given, inits, strict=True)
            ]
            is_fixed = all(own.get("fixed") for own in given) or settings.get(name, {}).get("fixed")
            settings[name] = {"inits": inits, "bounds": bounds, "fixed": is_fixed or None}
    marked = _BLIND_COMMENT.search(read_file(path, SizeLimit.TEXT_SIZE))
    hidden = marked[1].decode("ascii").split() if marked else []
    finished = [
        Channel(
            name,
            own,
            read.observed,
            binning_of(read.binning) if read.binning else None,
            name in (*blind, *hidden),
        )
        for read, (name, own) in zip(channels, samples.items(), strict=True)
    ]
    parameters = {name: Parameter(**setting) for name, setting in settings.items()} | per_bin
    model = Specification(finished, (), parameters, chosen.attrib["Name"])
    pois = [name for element in chosen.iter("POI") for name in (element.text or "").split()]
    model = finished_model(with_constraint_terms(model, chosen, translation), pois)
    return model.with_channels(model.blind, Channel.blinded), translation.finish()


def _parse(path: Path, translation: Translation) -> tuple[ET.Element, list[ET.Element]]:
    top, channels = ET.Element(""), []
    with translation.catching(""):
        top = parse_xml(path, "Combination", translation)
        if top.find("Input") is None or top.find("Measurement") is None:
            translation.error("", "it lacks an <Input> or a <Measurement>", "Add it.")
    for written in dict.fromkeys(entry.text or "" for entry in top.findall("Input")):
        with translation.catching("<Input>"):
            channels.append(parse_xml(locate(written, path, translation), "Channel", translation))
    for channel in (channel for channel in channels if channel.find("Sample") is None):
        translation.error(f"channel '{channel.get('Name')}'", "it has no <Sample>", "Add one.")
    for name in repeated(channel.get("Name", "") for channel in channels):
        translation.error("", f"two channels are named '{name}'", "Rename one.")
    translation.raise_errors()
    return top, channels


def _choose(top: ET.Element, name: str | None, translation: Translation) -> ET.Element:
    measurements = top.findall("Measurement")
    names = [element.attrib["Name"] for element in measurements]
    if name is not None and name not in names:
        translation.error("", f"there is no measurement '{name}'", suggest(name, names))
        translation.raise_errors()
    for other in names[1:] if name is None else ():
        translation.note(f"The measurement is {names[0]}; --measurement selects another", other)
    return measurements[0 if name is None else names.index(name)]


def _leave_out(channels: list[ET.Element], translation: Translation) -> None:
    """Remove what the user drops, and what ROOT passes over."""
    for sample in (sample for channel in channels for sample in channel.iter("Sample")):
        for part in list(sample):
            if translation.drops(name := part.get("Name", part.tag)):
                sample.remove(part)
            elif part.tag == "HistoFactor":
                translation.note("As in ROOT, a HistoFactor does nothing", name)
                sample.remove(part)
            elif part.tag == "NormFactor" and part.attrib.pop("Const", "") == "True":
                translation.note(_CONSTANT_FACTOR, name)
                part.set("Const", "True")


def _settings(
    measurement: ET.Element, channels: list[ET.Element], functions: dict[str, Parameter]
) -> _Settings:
    """Return the settings by ROOT's names, but for `lumi`."""
    lumi, error = (float(measurement.attrib[key]) for key in ("Lumi", "LumiRelErr"))
    settings: _Settings = {
        "lumi": {
            "auxdata": [lumi],
            "sigmas": [lumi * error or 1.0],
            "inits": [lumi],
            "bounds": [[0.0, 10 * lumi]],
        }
    }
    if not error:
        settings["lumi"]["fixed"] = True
    settings |= {name: dict(vars(own)) for name, own in functions.items()}
    for part in (part for channel in channels for part in channel.iter()):
        if part.tag == "NormFactor":  # as in ROOT, the first use decides
            start, low, high = (float(part.attrib[key]) for key in ("Val", "Low", "High"))
            settings.setdefault(part.attrib["Name"], {"inits": [start], "bounds": [[low, high]]})
        if part.get("Const") == "True":
            settings.setdefault(part.attrib["Name"], {})["fixed"] = True
    for entry in measurement.iter("ParamSetting"):
        for name in (entry.text or "").split():
            setting = settings.setdefault("lumi" if name == "Lumi" else name, {})
            if "Val" in entry.attrib:
                setting["inits"] = [float(entry.attrib["Val"])]
            if entry.get("Const") == "True":
                setting["fixed"] = True
    return settings
