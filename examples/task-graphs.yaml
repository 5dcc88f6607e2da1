# Random graphs of 6 to 12 subtasks with data on their edges, run one subtask at a time.
delay_weight: 0.9
slots: 5
backhaul: {reach: 1}
request_vehicles: {count: 12}
tasks:
  subtasks: [6, 12]
  edge_probability: 0.25
  data: flows
  output_bytes: [20e3, 400e3]
