"""The on-disk format of survey results. No other package depends on its paths or its SQL."""
