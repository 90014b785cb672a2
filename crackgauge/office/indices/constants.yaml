# Copy this file, edit it, and pass its path to --index-constants.
# "Unverified" marks a value that was not checked against its standard or any other source.

zones:  # AASHTO R 85
  wheel_path_inner_m: 0.375  # from the lane's center, on each side
  wheel_path_outer_m: 1.375
  first_zone_side: left  # unverified: zone 1 is at the inner edge, which is "right" where traffic keeps left
  min_linear_length_m: 0.3  # a shorter linear crack is "other"
  max_longitudinal_deg: 20  # from the direction of travel
  min_transverse_deg: 70  # unverified

hpms:  # cracking percent for asphalt
  crack_types: [longitudinal, alligator]  # unverified: the types that count as fatigue cracking in a wheel path
  wheel_path_width_m: 0.9906  # 39 in; the conversion from cracked length to area is unverified
  min_wheel_path_seen_pct: 90
  rating_floors: {good: 0, fair: 5, poor: 21}  # 23 CFR 490.313, in whole percent

pci:  # ASTM D6433
  standard: astm-d6433  # a name or a file, with three severities
  curves: null  # your own file in the format of pci_curves.csv
  sample_unit_m2: 225
  rating_floors: {good: 85, satisfactory: 70, fair: 55, poor: 40, very poor: 25, serious: 10, failed: 0}

jtg:  # JTG 5210, asphalt
  standard: jtg-5210  # a name or a file; its band_m converts length to area
  a0: 15.0
  a1: 0.412
  weights:  # the manual-survey weights; unverified for the 2018 edition
    transverse: {light: 0.6, heavy: 1.0}
    longitudinal: {light: 0.6, heavy: 1.0}
    block: {light: 0.6, heavy: 0.8}
    alligator: {light: 0.6, medium: 0.8, heavy: 1.0}
  rating_floors: {excellent: 90, good: 80, average: 70, poor: 60, failed: 0}  # excellent is 92 on motorways
