#!/bin/sh
# Runs the Bun that package.json pins, on a machine that has any Bun, or only Node and npm. Installs the packages first.
set -eu
cd "$(dirname "$0")/.."
version=$(sed -n 's/.*"packageManager": "bun@\([^"]*\)".*/\1/p' package.json)

if [ "$(bun --version 2>/dev/null)" != "$version" ]; then
  if command -v bun >/dev/null; then run="bun x"; else run="npx --yes"; fi
  pinned=$($run "bun@$version" --print process.execPath)
  mkdir -p node_modules/.pinned
  ln -sf "$pinned" node_modules/.pinned/bun
  PATH="$PWD/node_modules/.pinned:$PATH"
fi

if ! cmp -s bun.lock node_modules/.installed; then
  bun install --frozen-lockfile >&2
  cp bun.lock node_modules/.installed
fi
exec bun "$@"
