#!/bin/sh
# Usage: through-proxy.sh COMMAND CLIENT URL
# Runs CLIENT on the URL of a proxy to URL, and ends as CLIENT did.
set -eu

dir=$(mktemp -d)
mkfifo "$dir/url"
"$1" proxy "$3" >"$dir/url" &
proxy=$!
trap 'kill $proxy; rm -r "$dir"' EXIT
trap 'exit 1' INT TERM
read -r url <"$dir/url"
"$2" "$url"
