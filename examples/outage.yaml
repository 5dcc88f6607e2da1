# The paper's setting, with its middle RSU silent for four seconds.
faults:
  - {at_s: 5, stop: rsu-1, for_s: 4}
