# From Procedurally-Generated-Human/VFC-Offloading-RL (arXiv:2410.03472): five vehicles, one RSU and a cloud, for a minute.
# offramp simulate examples/studies/vehicular-fog.yaml --policy examples/studies/policies.py:cloud --episodes 20
execution: immediate
delay_weight: 1
slot_s: 1
slots: 60
mobility: {trace: grid-walks.csv, service_share: 0}
radio:
  fading: none
  noise_dbm: -67.98 # -174 dBW/Hz over 40 MHz
  v2i_loss_at_1km_db: 97.86 # Free space at 5.9 GHz, with two antennas of 5 dBi
  v2i_loss_per_decade_db: 20
rsus:
  - {id: rsu, x_m: 500, y_m: 500, cpu_hz: 18.375e9, bandwidth_hz: 40e6, uplink: {channels: unlimited}}
# The study adds 0.05 to 0.2 s to a task in the cloud. That is 0.125 s on average, there and back.
cloud: {cpu_hz: 100e9, cores: 1000, rate_bps: 1e9, channels: 1, latency_s: 0.0625}
request_vehicles: {tx_power_w: 1}
tasks:
  arrivals: poisson
  rate_hz: 3
  subtasks: 1
  input_bytes: [2.5e6, 5e6] # 20 to 40 Mbit
  cycles: # An instruction counts as a cycle.
    one_of: [27.5e6, 420e6, 455e6, 657.5e6, 722.5e6, 750e6, 752.5e6, 825e6, 1035e6, 1092.5e6, 1100e6, 1410e6,
             1732.5e6, 1890e6, 2297.5e6, 2900e6, 13010e6]
  deadline_s: 1000 # It has none.
