# The first stage of the shipped CFSSE and CBU-Net. Paths are under the directory given to `crackgauge engines train`.
sets:
  - {path: cracks/deepcrack/train, share: 16, zoom: [0.6, 2.0], mine_false_positives: false}
  - {path: cracks/cfd/train, share: 4, slack_px: 1, mine_false_positives: false}
  - {path: cracks/crack500/train, share: 10, zoom: [0.45, 1.4], mine_false_positives: false}
  - {path: cracks/crackls315/train, share: 9, slack_px: 2, zoom: [0.8, 1.5], mine_false_positives: false}
  - {path: cracks/cracktree260/train, share: 3, slack_px: 2, mine_false_positives: false}
  - {path: cracks/cracksc/train, share: 9, slack_px: 1, mine_false_positives: false}
  - {path: cracks/nha12d/train, share: 9, slack_px: 1, zoom: [0.7, 1.8], mine_false_positives: false}
  - {path: cracks/huyan/train, share: 22, max_label_width_px: 11, zoom: [0.8, 1.6], mine_false_positives: false}
  - {path: cracks/camcrack789/train, share: 5, zoom: [0.5, 1.8], mine_false_positives: false}
  - path: distractors/paveseg/train
    share: 4
    slack_px: 1
    zoom: [0.5, 1.6]
    mine_false_positives: false
    levels: {30: crack, 60: unknown, 90: lookalike, 150: unknown, 180: lookalike}
  - {path: sound_road/train, sound: true, share: 9, zoom: [0.6, 4.0], mine_false_positives: false}
  - {path: distractors/survey/train, sound: true, share: 5, zoom: [0.5, 2.2], mine_false_positives: false}
  - {path: distractors/concrete/train, sound: true, share: 2, zoom: [0.8, 2.0], mine_false_positives: false}
drawn_share: 0.27
synthetic_count: 3000
rate: 0.0025
cbunet_steps: 7000
cfsse_steps: 3000
