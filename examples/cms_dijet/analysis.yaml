# A Gaussian peak over the CMS dijet spectrum.
version: 1
name: cms_dijet

histograms: ../../../shared/data/cms_dijet/dijet.root:{channel}/{sample}
channels:
  SR: {axis: "Dijet mass [GeV]"}
masses: {first: 2000, last: 6950, step: 50}

parameters: [p1, p2, p3]
signal:
  X: {shape: "gaussian(mass, 0.05 * mass)", yield: 1}  # so that limits are in events
backgrounds:
  qcd:
    shape: (1 - x/13000)**p1 / (x/13000)**(p2 + p3 * log(x/13000))
    label: Multijet

inference:
  calculator: asymptotic
  look_elsewhere: {toys: 10000}
plots:
  labels: {mass: Resonance mass, mu: signal events}
  units: {mass: GeV}
