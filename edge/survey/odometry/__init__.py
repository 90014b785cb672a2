"""Visual odometry, and its fusion with the wheel encoder and GNSS. No module here reads a frame's cracks.

1. `features` describes the road's texture in one frame.
2. `registration` estimates the motion between two frames.
3. `steps` collects what each sensor measured since the previous frame.
4. `sensor_checks` compares those measurements.
5. `fusion` derives the chainage and the direction of travel.
"""
