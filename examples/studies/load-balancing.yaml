# From shcho1904/Distributed-Load-Balancing-for-Vehicular-Edge-Computing-Systems: 50 vehicles have one task each, at once.
# offramp simulate examples/studies/load-balancing.yaml --policy mec --episodes 1000
delay_weight: 1
slots: 1
road: {length_m: 1000, lanes_y_m: [1, 3, 5, 7, 9, 11]}
radio:
  access: any
  fading: none
  noise_dbm: -96.99 # 2e-13 W
  v2i_loss_at_1km_db: 122.2 # A gain of 4.11 (c / (4 pi 915 MHz d))^2.8
  v2i_loss_per_decade_db: 28
rsus:
  count: 7
  aside_m: 0
  cpu_hz: [4e9, 8e9]
  cores: [4, 8]
  bandwidth_hz: 2e6
  uplink: {channels: unlimited}
request_vehicles: {count: 50, cpu_hz: [2e9, 3e9], tx_power_w: 0.1, speed_mps: 0}
service_vehicles: {count: 0}
tasks: {release_jitter_s: 0, subtasks: 1, input_bytes: 125e3, cycles: [1.08e9, 1.32e9], deadline_s: 2}
