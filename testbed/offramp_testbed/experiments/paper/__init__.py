"""The experiments of Geng et al. 2023 (doi:10.1109/JIOT.2023.3247013), Section VI."""
