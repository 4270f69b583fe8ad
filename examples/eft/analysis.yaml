# Ten Wilson coefficients, fitted to simulated data of the Standard Model. Run simulate.py first.
version: 1
name: eft
goal: measurement

histograms: simulated.root:{channel}/{sample}
channels: [SR1, SR2, SR3, SR4, SR5, SR6]
signal:
  signal: {coefficients: coefficients.csv}
backgrounds: [background]

poi: [c1, c2, c3, c4, c5, c6, c7, c8, c9, c10]
parameters: {c1: 0, c2: 0, c3: 0, c4: 0, c5: 0, c6: 0, c7: 0, c8: 0, c9: 0, c10: 0}   # their starts

uncertainties:
  "background_{channel}": {rate: 10%, samples: background, category: Background}
  theory: {rate: 4%, samples: signal, category: Theory}
  luminosity: {rate: 1.5%, category: Luminosity}
mc_statistics: false

plots: {status: Simulation}
