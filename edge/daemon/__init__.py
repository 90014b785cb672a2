"""The vehicle daemon: captures device data to the spool, surveys the spool into the store, and reports its status."""
