# In the city, every task is the perception pipeline, with its branches run side by side.
execution: parallel
mobility:
  trace: grid-city.fcd.xml.gz
  service_share: 0.3
rsus:
  count: 4
tasks:
  files: [perception.dot]
  deadline_s: 0.8
