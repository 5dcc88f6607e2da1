"""The rules of the offloading model, each written once for the simulator and the services.

A rule is a plain function of records. A record is a dataclass in ordinary Python and a row of a
table (`tables.py`) in compiled code. Equation numbers are those of Geng et al. 2023,
doi:10.1109/JIOT.2023.3247013.
"""
