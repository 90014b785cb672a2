"""The fitting procedures behind `crackgauge calibrate`."""
