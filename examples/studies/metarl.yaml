# Wang, Hu, Min, Zomaya and Georgalas (2020), from linkpark/metarl-offloading: one device offloads a DAG to one server.
# offramp simulate examples/studies/metarl.yaml --policy mec
# To play your own copy of the study's graphs, add: --set 'tasks.files=[FOLDER/*.gv]' --episodes 10000
execution: parallel
delay_weight: 1 # The cost is the makespan.
slots: 1
rsus:
  count: 1
  cpu_hz: 10485760 # The study counts work in bytes, so here a byte takes one cycle.
  uplink: {rate_bps: 7340032}
  downlink: {rate_bps: 7340032, channels: unlimited}
request_vehicles: {count: 1, cpu_hz: 1048576}
service_vehicles: {count: 0}
tasks:
  files: [small-dag.gv]
  sizes: as-written
  cycles_per_byte: 1
  deadline_s: 1e6 # It has none.
