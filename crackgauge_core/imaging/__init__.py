"""Image I/O, color conversion, polyline geometry and mask thinning."""
