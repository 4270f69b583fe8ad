# The CMS search for heavy Higgs bosons that decay to two tau leptons, straight from its Combine datacard.
version: 1
name: cms_htt_combined

model: ../../../shared/data/cms_mssm_htt/200/combined.txt
masses: [90, 100, 110, 120, 130, 140, 160, 180, 200, 250, 350, 400, 450, 500, 600, 700, 800, 900,
         1000, 1200, 1400, 1600, 1800, 2000, 2300, 2600, 2900, 3200]
rates_from_histograms: true  # the card's `rate` line holds the signal yields of mass 200

inference:
  calculator: asymptotic

plots:
  labels: {mass: Higgs boson mass}
  units: {mass: GeV}
