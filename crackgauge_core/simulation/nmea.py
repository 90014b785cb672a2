"""Formatting of the NMEA 0183 sentences that a simulated GNSS receiver sends for one epoch."""

from datetime import datetime

import numpy as np

from crackgauge_core.nmea_sentences import encode_sentences, format_position, format_time

KNOTS_PER_M_S = 3600 / 1852


def format_fix(timestamp: datetime, lon: float, lat: float, velocity_m_s: complex, is_rtk: bool) -> bytes:
    """Return the RMC and GGA sentences of a valid fix. `velocity_m_s` is east + 1j * north."""
    time_field = format_time(timestamp)
    position = format_position(lon, lat)
    speed_knots = abs(velocity_m_s) * KNOTS_PER_M_S
    course_deg = np.degrees(np.arctan2(velocity_m_s.real, velocity_m_s.imag)) % 360
    mode, quality = ("R", 4) if is_rtk else ("A", 1)
    return encode_sentences(
        f"GNRMC,{time_field},A,{position},{speed_knots:.3f},{course_deg:.2f},{timestamp:%d%m%y},,,{mode}",
        f"GNGGA,{time_field},{position},{quality},14,0.8,540.0,M,48.0,M,,",
    )


def format_missing_fix(timestamp: datetime) -> bytes:
    """Return the RMC and GGA sentences of an epoch without a position."""
    time_field = format_time(timestamp)
    return encode_sentences(f"GNRMC,{time_field},V,,,,,,,{timestamp:%d%m%y},,,N", f"GNGGA,{time_field},,,,,0,00,,,,,,,")
