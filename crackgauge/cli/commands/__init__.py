"""One module for each subcommand, with a click object named `command`.

Each module imports its implementation inside the callback, so that `--help` loads no numerical library.
"""
