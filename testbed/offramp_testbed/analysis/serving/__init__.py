"""What follows from a serving vehicle's records.

`summary` has their figures. `measures` finds what a simulation needs in them, and `calibration` writes that as a
scenario.
"""
