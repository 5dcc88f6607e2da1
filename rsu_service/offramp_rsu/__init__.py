"""The roadside units: they answer requests, run the MEC servers and relay what vehicles report."""
