# The SUMO city with 3GPP's urban channel, and RSUs by its streets, from a site list. Are five sites enough?
# offramp compare examples/city-sites.yaml --policy greedy
mobility: {trace: grid-city.fcd.xml.gz, service_share: 0.3}
rsus: city-sites.csv
radio: {model: 3gpp-urban}
slots: 15
tasks: {arrivals: poisson, rate_hz: 0.3, data: flows, subtasks: [3, 6]}
