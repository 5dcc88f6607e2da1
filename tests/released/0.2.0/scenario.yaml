version: 1
execution: concurrent
miss_penalty: 0.5
slots: 2
backhaul: {reach: 1, rate_bps: 2e8}
cloud: {rate_bps: 40e6, cores: 4}
radio: {model: 3gpp-highway}
rsus: {count: 4, cpu_hz: [3e9, 6e9], cores: 2, discipline: priority}
request_vehicles: {count: 5}
service_vehicles: {count: 4, discipline: shared}
tasks:
  arrivals: poisson
  data: flows
  classes:
    camera: {rate_hz: 0.5, shape: chain, subtasks: [3, 4], priority: 1, deadline_s: 0.8}
    map: {rate_hz: 0.2, subtasks: [3, 5], cycles: {lognormal: [120e6, 80e6]}, deadline_s: 3}
