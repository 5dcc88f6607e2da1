slots: 2
network: {radio: {trace: link.csv}, wired: {delay_s: [0.0005, 0.002]}}
faults: [{stop: rsu-0, at_s: 1, for_s: 1.5}]
rsus: {count: 2}
request_vehicles: {count: 4}
service_vehicles: {count: 3}
tasks: {subtasks: [3, 5]}
