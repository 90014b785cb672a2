"""Code that every other package may import: errors, file I/O, imaging, geodesy and simulation."""
