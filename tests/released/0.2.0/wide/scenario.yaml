version: 1
execution: concurrent
ranking: upward
delay_weight: 0.5
miss_penalty: 0.5
slot_s: 2.0
slots: 2
broadcast_s: 0.1
handover_s: 0.005
edge_overhead_s: 0.0
capacitance: 1.0e-27
road:
  length_m: 1000.0
  lanes_y_m: [0.0, 3.5]
radio: {model: 3gpp-highway, fading: rayleigh, fade_floor: 0.001, noise_dbm: -95.0,
  min_distance_m: 1.0, v2i_loss_at_1km_db: 128.1, v2i_loss_per_decade_db: 37.6, v2v_loss_at_1m_1ghz_db: 32.4,
  v2v_loss_per_decade_db: 20.0, v2v_carrier_hz: 5900000000.0, v2v_bandwidth_hz: 10000000.0,
  v2v_range_m: 200.0, coherence_s: 1.0}
backhaul: {rate_bps: 200000000.0, reach: 1}
cloud: {discipline: fifo, cpu_hz: 10000000000.0, cores: 4, latency_s: 0.03, rate_bps: 40000000.0}
candidates: {threshold: 0.5, margin_s: 0.1}
faults: []
rsus:
  discipline: priority
  cores: 2
  count: 4
  cpu_hz: [3000000000.0, 6000000000.0]
  bandwidth_hz: 30000000.0
  downlink_hz: 30000000.0
  tx_power_w: 1.0
  aside_m: 10.0
request_vehicles:
  discipline: fifo
  cores: 1
  count: 5
  speed_mps: [15.0, 30.0]
  cpu_hz: [500000000.0, 2000000000.0]
  tx_power_w: [0.1, 0.5]
service_vehicles:
  discipline: shared
  cores: 1
  count: 4
  speed_mps: [15.0, 30.0]
  cpu_hz: [2000000000.0, 4000000000.0]
  tx_power_w: 0.2
  energy_budget_j: [5.0, 15.0]
tasks:
  arrivals: poisson
  shape: random
  data: flows
  subtasks: [5, 10]
  input_bytes: [100000.0, 500000.0]
  cycles_per_byte: [100.0, 500.0]
  deadline_s: [0.5, 2.0]
  priority: 0.0
  edge_probability: 0.3
  release_jitter_s: 0.05
  classes:
    camera:
      rate_hz: 0.5
      shape: chain
      subtasks: [3, 4]
      deadline_s: 0.8
      priority: 1.0
    map:
      rate_hz: 0.2
      subtasks: [3, 5]
      cycles:
        lognormal: [120000000.0, 80000000.0]
      deadline_s: 3.0
