"""The single cell as processes: the Small Cell Manager, the base station with its edge server, and the devices."""
