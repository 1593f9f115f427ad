#!/bin/sh
set -e
if [ -f "$SRC_PKG/composer.json" ]; then
	cd "$SRC_PKG"
	if ! command -v composer >/dev/null; then
		echo "composer was not found; install it where builds run, or add vendor to the archive"
		exit 127
	fi
	export COMPOSER_NO_AUDIT=1 COMPOSER_ALLOW_SUPERUSER=1 COMPOSER_CACHE_DIR=/dev/null COMPOSER_VENDOR_DIR=vendor
	composer install --no-dev --prefer-dist --optimize-autoloader --no-interaction --no-progress --no-ansi
fi
mv "$SRC_PKG" "$DEPLOY_PKG"
