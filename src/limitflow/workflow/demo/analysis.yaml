# A simulated search for a resonance that decays to two muons. Nothing here was measured.
version: 1
name: demo

histograms: backgrounds.root:{channel}/{sample}_{mass}_{variation}

channels:
  barrel: {label: "μμ, barrel", axis: "Dimuon mass [GeV]"}
  endcap: {label: "μμ, endcap", axis: "Dimuon mass [GeV]"}
  control: {label: "eμ control region", axis: "Electron-muon mass [GeV]"}

data: data.root
backgrounds:
  drell_yan: {label: Drell-Yan, channels: [barrel, endcap]}
  top: {label: Top pairs}
  diboson: {label: Dibosons}
signal:
  resonance: {label: Resonance, file: signals.root, channels: [barrel, endcap]}
masses: [400, 425, 450, 475, 500, 530, 560, 600, 640, 680, 720, 760, 800, 850, 900,
         950, 1000, 1060, 1120, 1180, 1250, 1320, 1400, 1500, 1600, 1700, 1800, 1900, 2000, 2100]

free:
  top_norm: {samples: top, range: [0, 5], category: Normalisation}

uncertainties:
  "muon_*": {shape: true, category: Muons}
  "*": {shape: true, category: Theory}
  lumi: {luminosity: 1.7%, samples: [drell_yan, diboson, signal], category: Luminosity}
  muon_trigger: {rate: 2%, channels: [barrel, endcap], category: Muons}
  electron_id: {rate: 3%, channels: control, category: Electrons}
  drell_yan_rate: {rate: 4%, samples: drell_yan, category: Theory}
  diboson_rate: {rate: [-12%, +15%], samples: diboson, category: Theory}
mc_statistics: {threshold: 2%}

cross_sections: cross_sections.csv

inference:
  toys_at: [500, 800]  # to compare with the formulae; the highest masses get toys by themselves
  look_elsewhere: {toys: 2000}

plots:
  status: Simulated
  energy: 13
  luminosity: 140
  labels: {mass: Resonance mass}
  units: {mass: GeV}
