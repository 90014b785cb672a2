# Copy this file, edit it, and pass its path to --standard.
name: Asphalt highway maintenance grades
source: >-
  Table 1 of "Detection Method of Cracks in Expressway Asphalt Pavement Based on Digital Image
  Processing Technology". Its alligator grades overlap, and are read here by the typical fragment.
severities: [light, medium, heavy]  # in ascending severity
band_m: 0.2  # a linear crack's damaged area is its length times this

# List thresholds in ascending size. up_to_mm is inclusive, and under_mm is exclusive.
linear_by_width:
  - {up_to_mm: 5, severity: light}
  - {severity: heavy}
block_by_fragment:
  - {up_to_mm: 1000, severity: heavy}
  - {severity: light}
alligator_by_fragment:
  - {under_mm: 200, severity: heavy}
  - {under_mm: 300, severity: medium}
  - {severity: light}
