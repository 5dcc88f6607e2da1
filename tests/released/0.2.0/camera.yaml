slots: 2
rsus: {count: 2}
request_vehicles: {count: 2}
service_vehicles: {count: 1}
tasks: {pipeline: stages}
