# The last stage, at a lower rate and with more synthetic crops.
sets:
  - {path: cracks/deepcrack/train, share: 18, zoom: [0.6, 2.0], mine_false_positives: false}
  - {path: cracks/cfd/train, share: 4, slack_px: 1, mine_false_positives: false}
  - {path: cracks/crack500/train, share: 10, zoom: [0.45, 1.4], mine_false_positives: false}
  - {path: cracks/crackls315/train, share: 9, slack_px: 2, zoom: [0.8, 1.5], mine_false_positives: false}
  - {path: cracks/cracktree260/train, share: 3, slack_px: 2, mine_false_positives: false}
  - {path: cracks/cracksc/train, share: 9, slack_px: 1, mine_false_positives: false}
  - {path: cracks/nha12d/train, share: 12, slack_px: 1, zoom: [0.7, 1.8]}
  - {path: cracks/huyan/train, share: 26, max_label_width_px: 11, zoom: [0.8, 1.6], mine_false_positives: false}
  - {path: cracks/camcrack789/train, share: 3, zoom: [0.5, 1.8], mine_false_positives: false}
  - path: distractors/paveseg/train
    share: 4
    slack_px: 1
    zoom: [0.5, 1.6]
    mine_false_positives: false
    levels: {30: crack, 60: unknown, 90: lookalike, 150: unknown, 180: lookalike}
  - {path: sound_road/train, sound: true, share: 9, zoom: [0.6, 4.0]}
  - {path: distractors/survey/train, sound: true, share: 6, zoom: [0.5, 2.2]}
  - {path: distractors/concrete/train, sound: true, share: 2, zoom: [0.8, 2.0]}
drawn_share: 0.33
synthetic_count: 5000
rate: 0.0014
cbunet_steps: 13000
cfsse_steps: 4000
