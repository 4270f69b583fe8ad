"""Simulated HistFactory XML models that mix every feature of ROOT's likelihood."""

import xml.etree.ElementTree as ET

import numpy as np

from limitflow.formats.root.writing import write_histograms

SAMPLES = ("signal", "top", "fakes", "rare")


def random_xml(seed, folder):
    """Write `top.xml`, its channels and two files of histograms. Return its path."""
    model = RandomXml(seed)
    folder.mkdir(parents=True, exist_ok=True)
    for name, histograms in model.files.items():
        write_histograms(folder / name, histograms)
    for element in (model.top, *model.channels):
        ET.indent(element)
        ET.ElementTree(element).write(folder / f"{element.get('Name', 'top')}.xml")
    return folder / "top.xml"


class RandomXml:
    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        self.bins, self.files = int(rng.integers(2, 6)), {"a.root": {}, "b.root": {}}
        self.top = ET.Element("Combination", OutputFilePrefix="out")
        self.has_function, self.shared_errors = self.chance(0.4), rng.uniform(0.05, 0.4, self.bins)
        self.channels = [self.channel(f"ch{index}") for index in range(rng.integers(1, 4))]
        if self.has_function:
            formula = rng.choice(["mu*sqrt(k)+0.1*k^2", "TMath::Exp(k-1)*mu*mu"])
            ET.SubElement(
                self.top, "Function", Name="f", Expression=formula, Dependents="mu[1,-5,20],k[1.2,0.1,4]"
            )
        self.add_measurement()

    def chance(self, probability):
        return self.rng.random() < probability

    def store(self, name, values, variances=None):
        """Each file and folder gets other numbers, so that reading from a wrong one shows."""
        for histograms in self.files.values():
            for folder in ("x", "y"):
                own = values * self.rng.uniform(0.9, 1.1)
                own = own.round() if name.endswith("data") else own
                errors = np.abs(own) if variances is None else variances
                histograms[f"{folder}/{name}"] = np.arange(self.bins + 1.0), own, errors
        return name

    def place(self, probability, file="InputFile", path="HistoPath"):
        choices = {file: list(self.files), path: ["x/", "y/", "x", "a.root:y/"]}
        return {key: str(self.rng.choice(own)) for key, own in choices.items() if self.chance(probability)}

    def channel(self, name):
        rng = self.rng
        ET.SubElement(self.top, "Input").text = f"{name}.xml"
        channel = ET.Element("Channel", Name=name, InputFile="a.root", HistoPath="x/")
        data = self.store(f"{name}_data", rng.uniform(30, 80, self.bins))
        ET.SubElement(channel, "Data", HistoName=data, HistoPath=str(rng.choice(["x", "a.root:/y/"])))
        if self.chance(0.7):
            choices = {"RelErrorThreshold": ["0", "0.1"], "ConstraintType": ["Gaussian", "Poisson"]}
            given = {key: str(rng.choice(own)) for key, own in choices.items() if self.chance(0.7)}
            ET.SubElement(channel, "StatErrorConfig", given)
        for sample in SAMPLES[: rng.integers(3, 5)]:
            self.add_sample(channel, sample, f"{name}_{sample}")
        return channel

    def add_sample(self, channel, name, stem):
        rng = self.rng
        values = rng.uniform(0.3, 1, self.bins) * {"top": 60, "rare": 1}.get(name, 10)
        values[0] *= name != "rare" or self.chance(0.5)
        variances = (values * rng.choice([0.03, 0.1, 0.4]) * rng.uniform(0.5, 1.5, self.bins)) ** 2
        histogram = self.store(stem, values, variances)
        sample = ET.SubElement(channel, "Sample", Name=name, HistoName=histogram, **self.place(0.2))
        if self.chance(0.3):
            sample.set("NormalizeByTheory", str(self.chance(0.5)))
        if self.chance(0.6):
            own = {"HistoName": self.store(f"{stem}_stat", rng.uniform(0, 0.3, self.bins))}
            ET.SubElement(
                sample, "StatError", own if self.chance(0.2) else {}, Activate=str(self.chance(0.9))
            )
        self.add_variations(sample, stem, values)
        self.add_factors(sample, stem)

    def add_variations(self, sample, stem, values):
        rng = self.rng
        for name in (name for name in ("jes", "pdf", "both") if self.chance(0.4)):
            size, given = rng.choice([0.1, 0.1, 0.9]), {}
            for side in ("High", "Low"):
                varied = values + size * np.where(values > 0, values, rng.integers(2)) * rng.normal(
                    size=self.bins
                )
                given[f"HistoName{side}"] = self.store(f"{stem}_{name}{side}", varied)
                given |= self.place(0.15, f"HistoFile{side}", f"HistoPath{side}")
            ET.SubElement(sample, "HistoSys", given, Name=name)
        for name in (name for name in ("xs", "btag", "both") if self.chance(0.5)):
            high, low = np.exp(rng.normal(size=2) * rng.choice([0.1, 0.1, 1.0]))
            ET.SubElement(sample, "OverallSys", Name=name, High=f"{high:.3f}", Low=f"{low:.3f}")

    def add_factors(self, sample, stem):
        rng, name = self.rng, sample.get("Name")
        if name == "signal":
            factor = "f" if self.has_function and not stem.startswith("ch0") else "mu"
            ET.SubElement(sample, "NormFactor", Name=factor, Val="1", Low="-5", High="20")
        elif self.chance(0.3):
            ET.SubElement(sample, "NormFactor", Name=f"n_{name}", Val="1.1", Low="0", High="5")
        if name == "fakes" and self.chance(0.3):
            ET.SubElement(sample, "ShapeFactor", Name="free")
        elif name == "top" and self.chance(0.3):
            errors = self.store(f"{stem}_errors", self.shared_errors)
            ET.SubElement(sample, "ShapeSys", Name="shared", HistoName=errors, ConstraintType="Poisson")
        elif self.chance(0.3):
            errors = self.store(
                f"{stem}_errors", rng.uniform(0.05, 0.4, self.bins) * (rng.random(self.bins) < 0.8)
            )
            kind = {"ConstraintType": str(rng.choice(["Gaussian", "Poisson"]))} if self.chance(0.8) else {}
            ET.SubElement(sample, "ShapeSys", kind | self.place(0.2), Name=stem, HistoName=errors)

    def add_measurement(self):
        rng = self.rng
        measurement = ET.SubElement(
            self.top, "Measurement", Name="m", Lumi=str(rng.choice([1, 1, 1.3])), LumiRelErr="0.04"
        )
        ET.SubElement(measurement, "POI").text = "mu"
        used = {part.get("Name") for channel in self.channels for part in channel.iter()}
        settings = {"Lumi": {}, "alpha_jes": {"Val": "0.4"}, "n_top": {"Val": "0.8"}, "gamma_free_bin_1": {}}
        for name, value in settings.items():
            is_used = name == "Lumi" or any(name.find(own) >= 0 for own in used & {"jes", "n_top", "free"})
            if is_used and self.chance(0.3):
                ET.SubElement(measurement, "ParamSetting", value, Const="True").text = name
        for name in (name for name in ("xs", "pdf", "both") if name in used and self.chance(0.4)):
            kind = str(rng.choice(["Gamma", "LogNormal", "Uniform", "Gaussian", "NoConstraint"]))
            error = str(rng.choice([0.1, 0.3, 0.5]))
            ET.SubElement(measurement, "ConstraintTerm", Type=kind, RelativeUncertainty=error).text = name
