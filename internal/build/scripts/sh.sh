#!/bin/sh
# Scripts for Fission's builders are written for Alpine's sh, which has pipefail, [[ and source.
# Debian's has none of those, so bash stands in, with the echo and the errexit of sh.
if ! /bin/sh -c 'set -o pipefail && [[ yes ]]' 2>/dev/null && command -v bash >/dev/null; then
	exec bash -O xpg_echo -O inherit_errexit "$@"
fi
exec /bin/sh "$@"
