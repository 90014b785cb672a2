"""Linear referencing: chainage, center lines, map matching and repeated passes."""
