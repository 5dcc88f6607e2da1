# The paper's setting, at uplink rates measured from cars on LTE.
# They are the 5th, 15th, ... 95th percentiles of Benjamin Sliwa's 6,301 uploads (the DDS data set, TU Dortmund).
# Each is what one vehicle got beside the cell's other users, so the RVs do not share it again.
rsus:
  uplink:
    channels: unlimited
    rate_bps: {one_of: [1.1e6, 3.3e6, 5.0e6, 7.6e6, 9.8e6, 12.2e6, 14.8e6, 18.2e6, 23.2e6, 29.8e6]}
