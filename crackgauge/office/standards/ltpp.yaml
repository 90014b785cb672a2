name: LTPP (width limits only)
source: >-
  Width limits from secondary sources: check them against your copy of the standard. Spalling and random cracks are
  not assessed. The standard grades alligator cracking by eye; here a closed network is moderate, and high over 6 mm.
severities: [low, moderate, high]
band_m: 0.2  # as in the default table

linear_by_width: &linear_limits
  - {up_to_mm: 6, severity: low}
  - {up_to_mm: 19, severity: moderate}
  - {severity: high}
block_by_width: *linear_limits
alligator_by_width:  # width stands in for spalling; this limit is not the standard's
  - {up_to_mm: 6, severity: moderate}
  - {severity: high}
