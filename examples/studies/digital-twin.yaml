# From qiongwu86/Digital-Twin-Vehicular-Edge-Computing-Network_Task-Offloading-and-Resource-Allocation (arXiv:2407.11310):
# each vehicle splits its task, and reserves a part of the server for it.
# offramp simulate examples/studies/digital-twin.yaml --rules examples/studies/digital_twin_rules.py \
#   --policy examples/studies/policies.py:random_split --episodes 1000
# This is the study with one task a vehicle. For its usual three, add: --set 'tasks.classes={a: {}, b: {}, c: {}}'
actions: [fraction, cpu_hz]
execution: immediate
delay_weight: 1
slots: 1 # The study's slots leave no work behind, so each is an episode.
rsus:
  count: 1
  cpu_hz: 100e9
  discipline: reserved
  # The study's gain is about 1 at any distance, which gives 1,711 Mbit/s. Its code takes that as bytes a second.
  uplink: {channels: unlimited, rate_bps: 13688}
request_vehicles: {count: 8, cpu_hz: 5e9, cores: 3, speed_mps: [10, 14]}
service_vehicles: {count: 0}
tasks:
  release_jitter_s: 0
  subtasks: 1
  input_bytes: [100, 149]
  cycles_per_byte: 250e3
  deadline_s: 0.1
