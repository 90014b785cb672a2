"""Device protocols, and drivers for the camera, pulse inputs, GNSS receiver and control panel."""
