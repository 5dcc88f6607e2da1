# Ten times the paper's road, at the same density. On two cores, run it live with --time-scale 4.
road: {length_m: 10000}
rsus: {count: 30}
request_vehicles: {count: 200}
service_vehicles: {count: 80}
