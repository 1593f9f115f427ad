#!/bin/sh
# Stands in for go, so that a script that asks for Fission's plugin makes Tenon's program.
if [ "$1 $2" = "mod init" ] && [ -f go.mod ]; then
	exit 0 # Tenon has made one
fi
if [ "$1" != build ]; then
	exec "$TENON_GO" "$@"
fi
plugin='' files='' held=''
case "$GOFLAGS" in *-buildmode=plugin*)
	plugin=yes GOFLAGS="${GOFLAGS%%-buildmode=plugin*}${GOFLAGS#*-buildmode=plugin}"
	;;
esac
for argument; do
	shift
	case "$held$argument" in
	-buildmode | --buildmode)
		held="$argument="
		continue
		;;
	-buildmode=plugin | --buildmode=plugin) plugin=yes ;;
	-i) ;; # Go dropped it in 1.20
	*.go) files=yes && set -- "$@" "$argument" ;;
	*) set -- "$@" "$held$argument" ;;
	esac
	held=''
done
if [ -n "$plugin" ]; then
	echo "Building a program in place of a plugin." >&2
	export CGO_ENABLED=0
	if [ -n "$files" ]; then set -- "$@" tenon_main.go; fi
fi
exec "$TENON_GO" "$@"
