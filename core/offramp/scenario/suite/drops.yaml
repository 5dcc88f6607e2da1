# Detections at 2 Hz that are of no use when late, so each is dropped at its deadline. A full RSU turns work away.
execution: concurrent
delay_weight: 0.8
slots: 4
rsus: {cores: 2, cpu_hz: [3e9, 5e9], capacity: 6}
request_vehicles: {count: 15}
service_vehicles: {count: 4}
tasks:
  arrivals: poisson
  rate_hz: 2
  subtasks: [1, 3]
  input_bytes: [100e3, 400e3]
  cycles: [100e6, 400e6]
  deadline_s: [0.25, 0.5]
  on_deadline: drop
