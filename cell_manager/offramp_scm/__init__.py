"""The single cell as processes: the Small Cell Manager, the base station with its edge server, and the devices.

Each slot, the `devices` send their requests to the `station`, which passes them to the `manager`. Its `modules` gather
them, schedule the slot and answer with grants. All three keep to one `timetable`. The devices then work, and send
records, which the station journals in its `run` and adds up in its `accounts`.
"""
