# ZH → bb in five bins of the Z boson's transverse momentum, from Combine's unfolding tutorial.
version: 1
name: cms_vhbb
goal: measurement

model: ../../../shared/data/cms_vhbb/combined_ratesOnly.txt
masses: [125]
map:
  - ".*/.*ZH_lep_PTV_75_150_hbb:r_75_150[1,-20,20]"
  - ".*/.*ZH_lep_PTV_150_250_0J_hbb:r_150_250_0J[1,-20,20]"
  - ".*/.*ZH_lep_PTV_150_250_GE1J_hbb:r_150_250_GE1J[1,-20,20]"
  - ".*/.*ZH_lep_PTV_250_400_hbb:r_250_400[1,-20,20]"
  - ".*/.*ZH_lep_PTV_GT400_hbb:r_GT400[1,-20,20]"
