name: ASTM D6433 (width limits only)
source: >-
  Width limits from secondary sources: check them against your copy of the standard. Spalling and random cracks are
  not assessed. The standard grades alligator cracking by eye; here a closed network is medium, and high from 10 mm.
severities: [low, medium, high]
band_m: 0.2  # as in the default table

linear_by_width: &linear_limits
  - {under_mm: 10, severity: low}
  - {under_mm: 75, severity: medium}
  - {severity: high}
block_by_width: *linear_limits
alligator_by_width:  # width stands in for spalling; this limit is not the standard's
  - {under_mm: 10, severity: medium}
  - {severity: high}
