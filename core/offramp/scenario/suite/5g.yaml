# The paper's setting, at uplink rates measured from a car on mid-band 5G.
# They are the 5th, 15th, ... 95th percentiles of three US operators, weighted alike, read from the curves of figure 4
# in Ghoshal et al., "Performance of Cellular Networks on the Wheels", IMC 2023.
# Each is what one vehicle got beside the cell's other users, so the RVs do not share it again.
rsus:
  uplink:
    channels: unlimited
    rate_bps: {one_of: [0.3e6, 0.7e6, 2.4e6, 8.8e6, 12.7e6, 18.9e6, 26.4e6, 35.5e6, 45.4e6, 59.1e6]}
