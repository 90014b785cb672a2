name: JTG 5210 (width limits only)
source: >-
  Width limits from secondary sources: check them against your copy of the standard. Its criteria of piece size and
  spalling are not applied.
severities: [light, medium, heavy]
band_m: 0.2  # as in the default table

linear_by_width:
  - {up_to_mm: 3, severity: light}
  - {severity: heavy}
block_by_width:
  - {up_to_mm: 2, severity: light}
  - {severity: heavy}
alligator_by_width:
  - {under_mm: 2, severity: light}
  - {up_to_mm: 5, severity: medium}
  - {severity: heavy}
