# Ferens and others (2022), from yizhishuai/Vehicular-RLCO: six applications, and servers that admit only what ends within 200 ms.
# offramp simulate examples/studies/rlco.yaml --rules examples/studies/rlco_rules.py --policy local
execution: immediate
delay_weight: 1
slot_s: 1
slots: 5
# The study's 10 Mbit/s link carries any number of transfers at its full rate, even from one vehicle. An RV's radio sends
# one at a time, and a wire any number. So the wires have that rate here, and the radio takes next to no time.
rsus:
  - {id: rsu, x_m: 500, cpu_hz: 2.4e9, cores: 8, uplink: {channels: unlimited, rate_bps: 1e12},
     downlink: {channels: unlimited, rate_bps: 1e12}}
  - {id: metro, x_m: 20000, cpu_hz: 3.6e9, cores: 16}
handover_s: 0.0201
backhaul: {reach: 1, rate_bps: 9.99e6}
cloud: {cpu_hz: 3.6e9, cores: 100000, rate_bps: 9.98e6, latency_s: 0.0701}
request_vehicles: {count: 50, cpu_hz: 1.2e9, cores: 2, speed_mps: 0}
service_vehicles: {count: 0}
tasks:
  arrivals: poisson
  rate_hz: 10
  subtasks: 1
  classes:
    app-1: {input_bytes: 87500, output_bytes: 25e3, cycles: 0.7e6, deadline_s: 0.001}
    app-2: {input_bytes: 1250, output_bytes: 625, cycles: 4e6, deadline_s: 0.004}
    app-3: {input_bytes: 112500, output_bytes: 3125, cycles: 900e6, deadline_s: 0.5}
    app-4: {input_bytes: 12.5e6, output_bytes: 3.125e6, cycles: 300e9, deadline_s: 200}
    app-5: {input_bytes: 81250, output_bytes: 62500, cycles: 130e6, deadline_s: 0.2}
    app-6: {input_bytes: 5000, output_bytes: 125, cycles: 20e6, deadline_s: 0.03}
