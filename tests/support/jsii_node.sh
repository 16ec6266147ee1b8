#!/bin/sh
# For JSII_NODE. jsii starts one Node that only passes each call on to a second one; this starts the second alone.
# The modules are in a new folder each time, so a compile cache would be written and never read.
heap=$1 launcher=$2
unset NODE_COMPILE_CACHE
exec node "$heap" --preserve-symlinks --require "${0%.sh}.js" "${launcher%/bin/*}/lib/program.js" 3</dev/null
