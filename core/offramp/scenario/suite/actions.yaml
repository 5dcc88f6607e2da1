# A policy also sets the upload's power and the speed, and may split a subtask between its RV and a server.
actions: [tx_power_w, cpu_hz, fraction]
delay_weight: 0.6
slots: 8
rsus: {cores: 2, cpu_hz: [3e9, 5e9]}
service_vehicles: {count: 5}
tasks:
  arrivals: poisson
  rate_hz: 0.4
  subtasks: [1, 3]
  input_bytes: [300e3, 1.5e6]
  cycles_per_byte: [400, 1200]
  output_bytes: 20e3
  deadline_s: [1, 2]
