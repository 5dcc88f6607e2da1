"""Checks the papers' claims: Section VI of DCOM's (doi:10.1109/JIOT.2023.3247013), and Section 5 of SPBDDPG's.

`measured` arranges the sweeps' results. Each of the `claims` takes one number from each seed, and `verdicts` judges the
claim by that number's interval.
"""
