"""On the vehicle: the daemon and all that it runs."""
