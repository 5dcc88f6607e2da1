# A minute on a 2 km, two-lane highway, from SUMO. About 28 vehicles are on it at once.
mobility:
  trace: highway-2km.fcd.xml.gz
  service_share: 0.3
rsus:
  count: 6
