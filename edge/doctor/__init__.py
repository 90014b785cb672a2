"""Go/no-go checks of the software and devices before a survey."""
