# A simulated spectrum, unfolded into 20 bins. Run simulate.py first.
version: 1
name: unfolding
goal: measurement

histograms: simulated.root:{channel}/{sample}_{variation}
channels:
  SR: {axis: "Reconstructed pT [GeV]"}
signal:
  signal: {unfold: {truth: "simulated.root:truth", label: "pT [GeV]"}}
backgrounds: [background]

uncertainties:
  scale: {shape: true, category: Detector}
  resolution: {shape: true, category: Detector}
  background_rate: {rate: 5%, samples: background, category: Background}
  luminosity: {rate: 1.5%, category: Luminosity}
mc_statistics: false

plots: {status: Simulation}
