# Tang and Wong (2020), from mingt2019/Deep-Q-learning-for-mobile-edge-computing: a task is dropped after ten slots.
# offramp simulate examples/studies/tang-wong.yaml --rules examples/studies/tang_wong_rules.py --policy local
execution: immediate
delay_weight: 1
slot_s: 0.1
slots: 100
radio: {access: any}
rsus:
  count: 5
  cpu_hz: 41.8e9
  discipline: shared
  uplink: {channels: unlimited, rate_bps: 14e6}
request_vehicles: {count: 50, cpu_hz: 2.5e9, speed_mps: 0}
service_vehicles: {count: 0}
tasks:
  probability: 0.3
  release_jitter_s: 0
  subtasks: 1
  input_bytes: [250e3, 625e3] # 2 to 5 Mbit
  cycles_per_byte: 2376 # 0.297 Gcycles for each Mbit
  deadline_s: 1
  on_deadline: drop
