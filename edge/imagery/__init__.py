"""The continuous road image and the lane markings, computed from a survey's frames."""
