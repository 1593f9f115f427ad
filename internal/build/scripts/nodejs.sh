#!/bin/sh
set -e
if [ -f "$SRC_PKG/package.json" ]; then
	installer=$(dirname "$(command -v "$0")")/installer
	cd "$SRC_PKG"
	if ! command -v npm >/dev/null; then
		echo "npm was not found; install it where builds run, or add node_modules to the archive"
		exit 127
	fi
	if [ -n "${NPM_REGISTRY:-}" ] && [ -n "${NPM_TOKEN:-}" ]; then
		export npm_config_userconfig="$TMPDIR/npmrc" # not in the source, which is deployed
		printf '//%s/:_authToken=%s\n' "${NPM_REGISTRY%/}" "$NPM_TOKEN" >"$npm_config_userconfig"
	fi
	lock=$(node "$installer/choose-lock.js")
	set -- --no-audit --no-fund --no-update-notifier --no-progress --loglevel=http
	# The package's own scripts, such as one that compiles TypeScript, may need its development tools.
	development=--omit=dev
	if [ -n "${TENON_INSTALL_SCRIPTS:-}" ]; then development=--include=dev; fi
	# npm would trust this list of what is installed, and prefers what is there to a yarn.lock.
	rm -f node_modules/.package-lock.json
	if [ "$lock" = yarn.lock ]; then rm -rf node_modules; fi
	if [ "$lock" = pnpm-lock.yaml ]; then
		# pnpm's lock file names no programs or scripts, so npm must find those in what it has unpacked.
		npm ci "$development" --ignore-scripts "$@"
		rm -f node_modules/.package-lock.json
		npm rebuild "$@"
		npm run prepare --if-present
	else
		npm install "$development" "$@"
	fi
	if [ -n "${TENON_INSTALL_SCRIPTS:-}" ]; then npm prune --omit=dev --ignore-scripts "$@"; fi
fi
mv "$SRC_PKG" "$DEPLOY_PKG"
