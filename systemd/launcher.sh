#!/bin/sh
# Runs the installed crackgauge with the daemon's caches and a group-writable umask.
umask 002
export XDG_CACHE_HOME=/var/cache NUMBA_CACHE_DIR=/var/cache/crackgauge/numba
exec /opt/crackgauge/current/bin/crackgauge "$@"
