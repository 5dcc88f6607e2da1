# Gebrekidan, Stein and Norman (2025), from TesfayZ/CCM_MADRL_MEC: 50 devices set their power and speed, and a master admits ten.
# offramp simulate examples/studies/client-master.yaml --rules examples/studies/client_master_rules.py \
#   --policy examples/studies/client_master_policies.py:shortest_upload_first --episodes 500
actions: [tx_power_w, cpu_hz]
slots: 1 # The study's steps leave no work behind, so each is an episode.
radio: {fading: none}
rsus:
  count: 1
  cpu_hz: 4e9
  cores: 8
  bandwidth_hz: 4e6
  uplink: {channels: 10, discipline: fifo}
request_vehicles:
  count: 50
  speed_mps: 0
  cpu_hz: [0.4e9, 1.5e9]
  tx_power_w: # Even in dBm from 1 to 24, as the middles of 23 steps
    one_of: [0.00141, 0.00178, 0.00224, 0.00282, 0.00355, 0.00447, 0.00562, 0.00708, 0.00891, 0.0112, 0.0141, 0.0178,
             0.0224, 0.0282, 0.0355, 0.0447, 0.0562, 0.0708, 0.0891, 0.112, 0.141, 0.178, 0.224]
  attributes: {gain_db: [5, 14]} # Over the noise
service_vehicles: {count: 0}
tasks:
  release_jitter_s: 0
  subtasks: 1
  input_bytes: [1024, 51200]
  cycles_per_byte: [2400, 5900] # 300 to 737.5 for each bit
  deadline_s: [0.1, 0.9]
