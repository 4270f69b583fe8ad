# Limits on a peak in simulated pairs of photons.
version: 1
name: diphoton

data: ../../../shared/data/diphoton_trees/data_part1.root:data_Tag0
channels:
  Tag0: {observable: CMS_hgg_mass, bins: {n: 320, from: 100, to: 180}, axis: "Diphoton mass [GeV]"}
masses: {first: 110, last: 150, step: 2.5}

poi: r
parameters:
  scale: {constraint: {mean: 0, width: 1}}
  resolution: {constraint: {mean: 0, width: 1}}
signal:
  ggH:
    shape: gaussian(mass * (1 + 0.003 * scale), 2 * (1 + 0.045 * resolution))
    yield: 181
backgrounds:
  continuum:
    shape: [exponential, power_law, {function: chebyshev, order: 4}]
uncertainties:
  signal_rate: {rate: [0.952381, 1.05], samples: ggH}

inference: {calculator: asymptotic}
plots:
  status: Simulation
  units: {mass: GeV}
