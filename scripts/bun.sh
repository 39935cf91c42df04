#!/bin/sh
# Runs the Bun that package.json pins, on a machine that has any Bun, or only Node and npm. Installs the packages first.
set -eu
cd "$(dirname "$0")/.."

PATH="$PWD/node_modules/.pinned:$PATH"
pinned=$(sh scripts/find-bun.sh)
if [ "$pinned" != "$(command -v bun)" ]; then
  mkdir -p node_modules/.pinned
  ln -sf "$pinned" node_modules/.pinned/bun
  hash -r
fi

if ! cmp -s bun.lock node_modules/.installed; then
  bun install --frozen-lockfile >&2
  cp bun.lock node_modules/.installed
fi
exec bun "$@"
