#!/bin/sh
set -e
if [ -f "$SRC_PKG/package.json" ]; then
	cd "$SRC_PKG"
	if ! command -v npm >/dev/null; then
		echo "npm was not found; install it where builds run, or add node_modules to the archive"
		exit 127
	fi
	if [ -n "${NPM_REGISTRY:-}" ] && [ -n "${NPM_TOKEN:-}" ]; then
		export npm_config_userconfig="$TMPDIR/npmrc" # not in the source, which is deployed
		printf '//%s/:_authToken=%s\n' "${NPM_REGISTRY%/}" "$NPM_TOKEN" >"$npm_config_userconfig"
	fi
	set -- --no-audit --no-fund --no-update-notifier --no-progress --loglevel=http
	# The package's own scripts, such as one that compiles TypeScript, may need its development tools.
	if [ -n "${TENON_INSTALL_SCRIPTS:-}" ]; then
		npm install --include=dev "$@"
		npm prune --omit=dev --ignore-scripts "$@"
	else
		npm install --omit=dev "$@"
	fi
fi
mv "$SRC_PKG" "$DEPLOY_PKG"
