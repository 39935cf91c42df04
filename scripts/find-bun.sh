#!/bin/sh
# Prints the path of the Bun that package.json pins. Any other Bun, or else npm, fetches it once.
set -eu
version=$(sed -n 's/.*"packageManager": *"bun@\([^"]*\)".*/\1/p' "$(dirname "$0")/../package.json")

if [ "$(bun --version 2>/dev/null)" = "$version" ]; then
  command -v bun
else
  # Away from any project, whose own packages and settings must have no say.
  cd /
  if command -v bun >/dev/null; then run="bun x"; else run="npx --yes"; fi
  $run "bun@$version" --print process.execPath
fi
