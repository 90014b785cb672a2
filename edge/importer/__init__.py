"""`crackgauge import`: converts photos and videos, with their geotags or a GNSS track, to a recording."""
