mobility: {trace: town.csv, service_ids: [car-0, car-1]}
slots: 3
backhaul: {reach: 1}
rsus: sites.csv
tasks: {shape: chain, data: flows, subtasks: 4}
