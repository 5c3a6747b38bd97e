#!/bin/sh
# conda-install.sh FOLDER PROGRAM...: installs programs that Debian 12 lacks, or has only in old versions, from
# conda-forge into FOLDER/bin. If it cannot, it says so and still succeeds: a test that needs one is skipped.

folder=$1
shift
for program in "$@"; do
    [ -x "$folder/bin/$program" ] && continue
    echo "Installing with micromamba: $*"
    micromamba create --quiet --yes --prefix "$folder" --override-channels --channel conda-forge "$@" ||
        echo "Could not install: $*. The tests will look for them on PATH." >&2
    break
done
