#!/bin/sh
# Prints the path of the Bun that package.json pins. npm, or any other Bun, fetches it once.
set -eu
version=$(sed -n 's/.*"packageManager": *"bun@\([^"]*\)".*/\1/p' "$(dirname "$0")/../package.json")

is_pinned() {
  [ "$("$1" --version 2>/dev/null)" = "$version" ]
}

if is_pinned bun; then
  command -v bun
  exit
fi

# Away from any project, whose own packages and settings must have no say.
cd /
command -v npx >/dev/null || exec bun x "bun@$version" --print process.execPath

# npm may be set to run no install scripts, so take the program from the package for this platform.
command=$(npx --yes --ignore-scripts --package "bun@$version" --call 'command -v bun')
for bun in "$command" "${command%/.bin/bun}"/@oven/*/bin/bun; do
  if is_pinned "$bun"; then
    echo "$bun"
    exit
  fi
done
echo "Bun $version does not run on this machine." >&2
exit 1
