"""Simulated datacards that mix every feature of Combine's binned likelihood."""

import numpy as np

from limitflow.formats.root.writing import write_histograms

PROCESSES = ("ggH", "qqH", "top", "fakes")


def random_card(seed, folder):
    """Write `card.txt` and its histograms. Return its path and its maps."""
    card = RandomCard(seed)
    folder.mkdir(parents=True, exist_ok=True)
    if card.histograms:
        write_histograms(folder / "shapes.root", card.histograms)
    (folder / "card.txt").write_text("\n".join([*card.table(), *card.lines, ""]))
    return folder / "card.txt", card.maps


def random_points(model, seed, count=4):
    """Return the start, and points around it at which every rate is positive.

    Each parameter draws from a stream of its own, so that their order does not matter.
    """
    streams = [np.random.default_rng([seed, *name.encode()]) for name in model.names]
    table, widths = model.layout.parameters, model.constraints.estimates()[1]
    widths = np.where(widths > 0, widths, 0.3 * np.maximum(np.abs(model.start), 1.0)) * ~model.box.fixed
    points, reach = [model.start], 1.0
    while len(points) < count:
        theta = model.start + reach * widths * [stream.normal() for stream in streams]
        theta = np.clip(theta, 0.5 * (model.start + table.lower), 0.5 * (model.start + table.upper))
        if np.isfinite(model.deviance(theta)[0]) and model.rates(theta).min() > 0:
            points.append(theta)
        else:
            reach *= 0.95
    return np.array(points)


class RandomCard:
    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        self.channels = [f"ch{i}" for i in range(rng.integers(1, 4))]
        self.bins = {name: int(rng.integers(2, 7)) if self.chance(0.75) else 0 for name in self.channels}
        self.columns = [
            (name, own) for name in self.channels for own in PROCESSES if own != "qqH" or self.chance(0.7)
        ]
        self.histograms, self.yields, self.lines = {}, {}, []
        for column in self.columns:
            self.add_process(*column)
        self.observed = {name: self.add_data(name) for name in self.channels}
        self.add_rates()
        self.add_shapes()
        self.add_factors()
        self.add_edits()
        for name in (name for name in self.channels if self.bins[name] and self.chance(0.6)):
            threshold, signal, mode = (
                rng.choice([-1, 0, 0, 5, 10, 50]),
                rng.integers(2),
                rng.choice([1, 1, 2]),
            )
            self.lines.append(f"{name} autoMCStats {threshold} {signal} {mode}")
        maps = [".*/ggH:a[1,-5,5]", ".*/qqH:b[2,0,10]", 'ch1/ggH:ab=expr;;ab("@0*sqrt(@1)",a,b)', "ch2/ggH:0"]
        has_vbf = any(process == "qqH" for _, process in self.columns)
        self.maps = maps[: 1 + len(self.channels)] if has_vbf and self.chance(0.2) else []

    def chance(self, probability):
        return self.rng.random() < probability

    def store(self, name, values, variances):
        values = np.float32(values).astype(float)  # as Combine rounds them
        self.histograms[name] = np.arange(values.size + 1.0), values, variances
        return values

    def add_process(self, channel, process):
        rng, bins = self.rng, self.bins[channel]
        values = (
            rng.uniform(0.2, 1, bins or 1) * {"top": 40, "fakes": 4}.get(process, 3) * rng.choice([0.3, 1, 3])
        )
        errors = values / np.sqrt(rng.choice([0.7, 2, 8, 30, 300]) * rng.uniform(0.7, 1.3, values.size))
        if bins and process != "top" and self.chance(0.3):
            values[0], errors[0] = rng.choice([0.0, -0.1 * values[1]]), rng.choice([0.0, 0.2])
        self.yields[channel, process] = (
            self.store(f"{channel}_{process}", values, errors**2) if bins else values.round(3)
        )

    def add_data(self, channel):
        counts = self.rng.poisson(
            sum(own for (name, _), own in self.yields.items() if name == channel).clip(0)
        )
        if self.bins[channel]:
            self.store(f"{channel}_data_obs", counts, 1.0 * counts)
        return counts.sum()

    def table(self):
        for name in self.channels if self.histograms else ():
            yield f"shapes * {name} " + (
                "shapes.root $CHANNEL_$PROCESS $CHANNEL_$PROCESS_$SYSTEMATIC" if self.bins[name] else "FAKE"
            )
        if not self.histograms and any("constr" in line for line in self.lines):
            yield "shapes * * FAKE"
        yield "bin " + " ".join(self.channels)
        yield "observation " + " ".join(map(str, self.observed.values()))
        yield "bin " + " ".join(channel for channel, _ in self.columns)
        yield "process " + " ".join(process for _, process in self.columns)
        yield "process " + " ".join(str(PROCESSES.index(process) - 1) for _, process in self.columns)
        yield "rate " + " ".join(
            f"{own.sum() * (1.004 if own.size > 1 else 1):.5g}" for own in self.yields.values()
        )

    def line(self, start, entry, probability=0.5):
        """`entry` gives the word for a column. The last column always has one."""
        chosen = [self.chance(probability) or column == self.columns[-1] for column in self.columns]
        self.lines.append(
            " ".join(
                [start, *(entry(*own) if yes else "-" for own, yes in zip(self.columns, chosen, strict=True))]
            )
        )

    def kappa(self, *_):
        up, down = np.exp(self.rng.normal(size=2) * self.rng.choice([0.05, 0.3]))
        return f"{down:.3f}/{up:.3f}" if self.chance(0.5) else f"{up:.3f}"

    def add_rates(self):
        rng = self.rng
        for name in ("lumi", "theory", "7jets", *["theory"] * self.chance(0.2)):
            self.line(f"{name} lnN", self.kappa)
        for name in ("small", "smaller"):
            self.line(f"{name} lnN", lambda *_: f"{rng.uniform(1.01, 1.1):.3f}")
        if self.chance(0.3):
            self.line("flat lnU", self.kappa)
        if self.chance(0.3):
            self.line("gamma gmM", lambda *_: "0.25")
        for kind in ("trG", "unif -1 2"):
            if self.chance(0.3):
                self.line(f"by_{kind.split()[0]} {kind}", lambda *_: f"{rng.uniform(0.02, 0.3):.3f}")
        if self.chance(0.4):
            events = rng.integers(1, 20)
            self.line(f"sideband gmN {events}", lambda *own: f"{self.yields[own].sum() / events:.4g}", 0.15)

    def add_shapes(self):
        rng, form = self.rng, self.rng.choice(["shape", "shape", "shapeN"])
        kinds = [form, form, f"{form}?", *["shapeU"] * (form == "shape" and self.chance(0.3))]
        for index, kind in enumerate(kinds if self.histograms else ()):

            def entry(channel, process, name=f"shape{index}", kind=kind):
                if not self.bins[channel] or ("?" in kind and self.chance(0.3)):
                    return self.kappa() if "?" in kind else "-"
                nominal, size = self.yields[channel, process], rng.choice([0.0005, 0.1, 0.1, 0.6])
                for side in ("Up", "Down"):
                    varied = nominal * np.exp(size * rng.normal(size=nominal.size))
                    varied[0] = rng.choice([varied[0], size * nominal[1]]) if nominal[0] <= 0 else varied[0]
                    varied[1] = max(varied[1], -2 * varied[0])
                    self.store(f"{channel}_{process}_{name}{side}", varied, np.abs(varied))
                return str(rng.choice([1, 1, 1, 0.5, 2]))

            self.line(f"shape{index} {kind}", entry)

    def add_factors(self):
        choices = [
            ["top_norm rateParam * top 1.1 [0,5]"],
            ["scale rateParam ch0 fakes 1", "scale param 1 0.2"],
            ["lopsided rateParam * f* 1", "lopsided param 1.1 -0.1/+0.25 [0.2,3]"],
            [
                "k extArg 1.2 [const]",
                "j extArg 0.8 [0.1,3]",
                "ratio rateParam ch0 top (@0*@1^2)/TMath::Exp(@1-1) k,j",
            ],
            ["shift param 0 1", "kinked rateParam * ggH max(0.5,1+0.3*abs(@0))*(@1>100?1:2) shift,MH"],
            ["twice rateParam ch0 top 1 [0.5,2]", "twice rateParam * top 0.9"],
            [
                "u param 1 0.5",
                "v param 1 0.5",
                "uv rateParam * fakes @0*@1 u,v",
                "tied constr @0-2*@1+1 u,v 0.1",
            ],
        ]
        self.lines += [line for lines in choices if self.chance(0.3) for line in lines]

    def add_edits(self):
        choices = [
            "add top|fakes ch0 added lnN 1.2",
            "add * ch0 small lnN 1.1 addq",
            "add fakes * lumi lnN 0.9/1.15 overwrite",
            "drop top ch0 theory",
            "rename fakes * lumi lumi_fakes",
            "merge fakes * small smaller",
            "split top * small first second 1.05 0.9/1.2",
            "flip fakes * theory p2n",
            "changepdf smaller lnU",
            "freeze theory",
            *["rename top ch0 shape0 shape0_top", "rename shape1 renamed"] * bool(self.histograms),
        ]
        self.lines += [f"nuisance edit {line}" for line in choices if self.chance(0.15)]
