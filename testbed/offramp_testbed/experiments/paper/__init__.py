"""The papers' experiments: Section VI of DCOM's (doi:10.1109/JIOT.2023.3247013), and Section 5 of SPBDDPG's."""
