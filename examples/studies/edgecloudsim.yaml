# Sonmez, Ozgovde and Ersoy (2020), from CagataySonmez/EdgeCloudSim's sample_app5: a server rejects what would overload it.
# offramp simulate examples/studies/edgecloudsim.yaml --rules examples/studies/edgecloudsim_rules.py \
#   --policy examples/studies/policies.py:rsus_in_turn
execution: immediate
delay_weight: 1
slot_s: 1
slots: 60
road: {length_m: 16000, lanes_y_m: [0]}
rsus:
  count: 80 # One for each virtual machine. The study has 40 sites with two each.
  cpu_hz: 10e9
  cores: 2
  discipline: shared
  uplink: {rate_bps: 10e6}
  downlink: {rate_bps: 10e6}
handover_s: 0.000375 # The study takes 10 ms between any two sites. Here they are 26.7 steps apart on average.
backhaul: {reach: 80}
cloud: {cpu_hz: 75e9, cores: 40, discipline: shared, rate_bps: 50e6, latency_s: 0}
request_vehicles: {count: 1200, speed_mps: [5.6, 16.7]}
service_vehicles: {count: 0}
tasks:
  arrivals: poisson
  subtasks: 1
  classes: # Each rate is the share of vehicles with the application, over its mean interval.
    traffic: {rate_hz: 0.1, input_bytes: [18e3, 22e3], output_bytes: [18e3, 22e3], cycles: 3e9,
              deadline_s: 0.5, attributes: {sensitivity: 0.5}}
    danger: {rate_hz: 0.07, input_bytes: [36e3, 44e3], output_bytes: [18e3, 22e3], cycles: 10e9,
             deadline_s: 1, attributes: {sensitivity: 0.8}}
    infotainment: {rate_hz: 0.02333, input_bytes: [18e3, 22e3], output_bytes: [72e3, 88e3], cycles: 20e9,
                   deadline_s: 1.5, attributes: {sensitivity: 0.25}}
