# crackgauge on one vehicle. A line that starts with # shows a default or an example.
# After a change, run `crackgauge doctor`, then `sudo systemctl restart crackgauge`.

# The rig file from `crackgauge calibrate`. A relative path is resolved against this file's directory.
rig: rig.yaml
# required_speed_km_h: 30     # `crackgauge doctor` reports no-go if the top speed is lower
# weights: my-model           # your own, from `crackgauge engines train`

store:
  path: /var/lib/crackgauge/store
  # mount: /var/lib/crackgauge  # write nothing unless a disk is mounted here; path must be under it
  # keep_frames: cracked      # full frames to keep for reprocessing: cracked, all or none
  # low_gb: 5                 # below this, delete uploaded frames, then keep no full frames
  # stop_gb: 0.5              # below this, stop the survey and sound the buzzer

survey:
  # vehicle: van-1            # default: the hostname
  # camera: left
  # route: A14 eastbound
  # lane: "1"
  # lane_width_m: 3.65
  antenna_ahead_m: 0          # from the image center to the GNSS antenna
  antenna_right_m: 0

camera:
  driver: aravis              # aravis (GigE or USB3 Vision), opencv, replay or simulated
  device: 192.168.10.2        # For aravis, an address or a name from arv-tool-0.8
                              # For opencv, /dev/video0 or a GStreamer pipeline; for replay, a recording
  # trigger_line: Line1       # the camera's input that the trigger is wired to; by default Line1, or else its first input
  # strobe_line: Line2        # its output to the strobe
  # features: {LineInverter: true}  # any other GenICam features, set last and in this order
  # pixel_format: Mono8       # or BayerRG8, BayerGR8, BayerGB8, BayerBG8, RGB8, BGR8
  # size_px: [1280, 1024]
  # latency_ms: 12            # from exposure until the frame has arrived; by default, the frame's transfer time
  # max_blur_mm: 1.0          # the road moves no further during an exposure; by default one pixel, up to 1 mm
  # max_gain_db: 18
  # target_level: 110         # the road's gray value, out of 255
  # jpeg_quality: 92

# For two to four cameras, use this list in place of camera. Each entry also takes the keys above.
# cameras:
#   - {name: left, driver: aravis, device: 192.168.10.2, rig: left.yaml, offset_right_m: -0.9, offset_ahead_m: 0}
#   - {name: right, driver: aravis, device: 192.168.11.2, rig: right.yaml, offset_right_m: 0.9, yaw_deg: 0}

trigger:
  source: wheel               # wheel, pwm, or free for a free-running camera
  pin: PN.01                  # an input wired to the trigger line; omit it if each wheel pulse is a trigger
  # rate_hz: 30               # for pwm and free
  # pwm_chip: /sys/class/pwm/pwmchip0  # by default, the chip of header pin 33
  # pwm_channel: 0

gnss:
  port: /dev/crackgauge-gnss
  # baud: 115200
  # latency_ms: 100           # from a fix until its first sentence arrives; pins.pps makes it exact
  # latency_uncertainty_ms: 100

# Names as `gpioinfo` lists them, or gpiochip0:85. Switches close to ground. Omit pins that are not connected.
pins:
  wheel: PAC.06
  # pps: PH.07
  lasers: PQ.05               # high switches them on
  interlock: PQ.06            # needed with lasers
  button: PY.00
  lamp: PY.04
  buzzer: PY.03

# The page of `crackgauge preview`. After a change: sudo systemctl restart crackgauge-preview
# preview:                    # required by the keys below
  # host: 127.0.0.1           # only this computer; 0.0.0.0 for a phone on the vehicle's Wi-Fi
  # port: 8750
  # token: ...                # needed with any other host; from `openssl rand -hex 16`
