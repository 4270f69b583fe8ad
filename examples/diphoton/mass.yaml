# The mass and the strength of the simulated peak.
version: 1
name: diphoton_mass
goal: measurement

data: ../../../shared/data/diphoton_trees/data_part1.root:data_Tag0
channels:
  Tag0: {observable: CMS_hgg_mass, bins: {n: 320, from: 100, to: 180}, axis: "Diphoton mass [GeV]"}

poi: [r, mass]
parameters:
  mass: {start: 125}
  scale: {constraint: {mean: 0, width: 1}}
  resolution: {constraint: {mean: 0, width: 1}}
signal:
  ggH:
    shape: gaussian(mass * (1 + 0.003 * scale), 2 * (1 + 0.045 * resolution))
    yield: 181
backgrounds:
  continuum:
    shape: exponential
uncertainties:
  signal_rate: {rate: [0.952381, 1.05], samples: ggH}
