# A minute in a 600 m grid of streets, from SUMO. About 41 vehicles turn, and stop at lights.
mobility:
  trace: grid-city.fcd.xml.gz
  service_share: 0.3
rsus:
  count: 4
