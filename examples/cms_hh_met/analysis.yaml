# The CMS search for higgsinos in two Higgs bosons and missing momentum, from one datacard for each mass.
version: 1
name: cms_hh_met

model: ../../../shared/data/cms_hh_met/{mass}.txt
bands: percent  # Combine's quantiles

inference:
  calculator: asymptotic

plots:
  labels: {mass: Higgsino mass}
  units: {mass: GeV}
