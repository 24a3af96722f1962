#!/bin/sh
# Runs a command in a network that has only loopback (Linux): scripts/isolated.sh COMMAND...
set -eu
PATH="$PATH:/usr/sbin"
isolate="unshare --net"
[ "$(id -u)" = 0 ] || isolate="$isolate --map-root-user"
exec $isolate sh -c 'ip link set lo up && exec "$@"' sh "$@"
