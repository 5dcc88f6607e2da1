# A fast road with gaps between the RSUs' ranges. There is no handover, so a result is lost if its RV has left.
delay_weight: 0.7
slots: 10
road: {length_m: 2000}
radio: {handover: false}
rsus: {count: 4, range_m: 150}
request_vehicles: {count: 15, speed_mps: [25, 35]}
service_vehicles: {count: 8, speed_mps: [25, 35]}
tasks:
  arrivals: poisson
  rate_hz: 0.3
  subtasks: [2, 4]
  cycles: [400e6, 1600e6]
  output_bytes: 50e3
  deadline_s: [2, 3]
