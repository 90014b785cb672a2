"""Survey processing: georeferencing, crack tracking across frames, and coverage.

Coordinate systems, named in the identifiers:

- image: (x, y) in pixels, with y pointing down.
- frame: (right, ahead) in millimeters on the road surface, from the center of one frame.
- road: (right of the camera's path, chainage) in millimeters.
- east_north: an offset in meters on the WGS 84 ellipsoid.
"""
