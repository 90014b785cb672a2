"""`crackgauge preview`: a read-only process that serves the running daemon's state and images as a web page."""
