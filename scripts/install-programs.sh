#!/bin/sh
# Installs those of the named programs that are missing, with apt or Homebrew.
# PROGRAM:PACKAGE names one whose package is called otherwise.
set -eu
PATH="$PATH:/usr/sbin:/usr/local/sbin:/opt/homebrew/sbin"
for folder in /usr/lib/postgresql/*/bin; do PATH="$PATH:$folder"; done

missing=""
for program; do
    command -v "${program%:*}" >/dev/null || missing="$missing ${program#*:}"
done
[ -n "$missing" ] || exit 0

if command -v apt-get >/dev/null; then
    as_root=""
    [ "$(id -u)" = 0 ] || as_root=sudo
    packages=$(echo "$missing" | sed 's/c++/g++ python3-dev/; s/nginx/nginx-light/')
    $as_root apt-get update -qq
    # shellcheck disable=SC2086
    $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $packages
elif command -v brew >/dev/null; then
    # shellcheck disable=SC2086
    brew install $missing
else
    echo "Install these programs, then try again:$missing" >&2
    exit 1
fi
