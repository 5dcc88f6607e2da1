"""The single cell's learners: SPBDDPG and REINFORCE."""
