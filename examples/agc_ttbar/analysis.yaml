# The top-pair cross section of the Analysis Grand Challenge, on pseudo-data.
version: 1
name: agc_ttbar
goal: measurement

histograms:
  file: ../../../shared/data/agc_ttbar/histograms.root
  histogram: "{channel}_{sample}_{variation}"
  up: _up
  down: _down

channels:
  4j1b: {label: "≥4 jets, 1 b tag", axis: "HT [GeV]", range: [110, 550], rebin: 2}
  4j2b: {label: "≥4 jets, ≥2 b tags", axis: "m(bjj) [GeV]", range: [110, 550], rebin: 2}

data: pseudodata
signal: [ttbar]
backgrounds: [wjets, single_top_s_chan, single_top_t_chan, single_top_tW]
poi: ttbar_norm

uncertainties:
  ME_var: {up: ME_var, one_sided: mirror, samples: ttbar, category: Modelling}
  PS_var: {up: PS_var, one_sided: mirror, samples: ttbar, category: Modelling}
  scale: {up: scaleup, down: scaledown, samples: ttbar, category: Modelling}
  scale_var: {shape: true, samples: wjets, category: Modelling}
  "pt_*": {one_sided: mirror, category: Jets}
  "btag_var_*": {shape: true, category: b tagging}
  Luminosity: {rate: 3%, category: Luminosity}
mc_statistics: {signal: shared}
