# RSUs that offramp placed on a part of a trace.
mobility: {trace: town.csv, start_s: 10, service_ids: [car-0, car-1]}
slots: 3
backhaul: {reach: 1}
rsus: {count: 6}
tasks: {shape: chain, data: flows, subtasks: 4}
