# shellcheck shell=bash
# Builds stand-in images without a registry, and imports them. Sourced by cluster.sh.

# pack_image NAME CONFIG_JSON LAYER...: write $IMAGES/NAME.tar, a docker-archive
# tagged $IMAGE_PREFIX/NAME:local. A layer is a directory or a tar file.
pack_image() {
	local name=$1 config=$2 layer sum sums=() dir
	shift 2
	dir=$(mktemp -d "$PWD/image.XXXXXX")
	for layer; do
		if [[ -d $layer ]]; then
			tar -C "$layer" --numeric-owner -cf "$dir/layer" .
		else
			ln "$layer" "$dir/layer"
		fi
		sum=$(openssl dgst -sha256 -r "$dir/layer" | cut -d' ' -f1)
		mv "$dir/layer" "$dir/$sum.tar"
		sums+=("$sum")
	done
	jq -n --arg arch "$(dpkg --print-architecture)" --argjson config "$config" '{
			architecture: $arch, os: "linux",
			config: ({Env: ["PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin", "LANG=C.UTF-8"]} + $config),
			rootfs: {type: "layers", diff_ids: ($ARGS.positional | map("sha256:" + .))}
		}' --args "${sums[@]}" >"$dir/config.json"
	jq -n --arg tag "$IMAGE_PREFIX/$name:local" \
		'[{Config: "config.json", RepoTags: [$tag], Layers: ($ARGS.positional | map(. + ".tar"))}]' \
		--args "${sums[@]}" >"$dir/manifest.json"
	(cd "$dir" && tar -cf "$IMAGES/$name.tar" -- *)
}

# skeleton ROOT: the few files that every image needs.
skeleton() {
	mkdir -p "$1"/{bin,etc,root,usr/local/bin}
	install -d -m 1777 "$1/tmp"
	printf '%s\n' root:x:0:0::/root:/bin/sh nobody:x:65534:65534::/tmp:/bin/false \
		nonroot:x:65532:65532::/tmp:/bin/sh >"$1/etc/passwd"
	printf '%s\n' root:x:0: nogroup:x:65534: nonroot:x:65532: >"$1/etc/group"
}

readonly DEBIAN_BASE=(base-files bash dash coreutils findutils grep sed tar gzip libc-bin
	libstdc++6 netbase ca-certificates)

# unpack_debs ROOT PACKAGE...: unpack packages and all that they depend on, less
# what the Debian base layer already has. No maintainer script is run.
unpack_debs() {
	local root=$1 deb
	shift
	mkdir -p debs/partial "$root"
	: >status
	apt_get install --download-only --no-install-recommends -o Dir::State::status="$PWD/status" \
		-o Dir::Cache::archives="$PWD/debs" -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= \
		"${DEBIAN_BASE[@]}" "$@"
	for deb in debs/*.deb; do
		if (($#)) && grep -qxF "${deb%%_*}" "$IMAGES/debian.packages"; then continue; fi
		dpkg-deb -x "$deb" "$root"
	done
	rm -rf "$root"/usr/share/{doc,info,locale,man}
}

image_static() {
	skeleton root
	cp "$CLUSTER_TOOLS/busybox" root/bin/busybox
	chroot root /bin/busybox --list | grep -vx busybox | xargs -I{} ln -s busybox root/bin/{}
	pack_image static '{"Cmd": ["sh"]}' root
}

image_debian() {
	unpack_debs root
	skeleton root
	mkdir -p root/etc/ssl/certs
	cat root/usr/share/ca-certificates/mozilla/*.crt >root/etc/ssl/certs/ca-certificates.crt
	ln -sf mawk root/usr/bin/awk
	printf '%s\n' debs/*.deb | cut -d_ -f1 >"$IMAGES/debian.packages"
	tar -C root --numeric-owner -cf "$IMAGES/debian.layer" .
	pack_image debian '{"Cmd": ["bash"]}' "$IMAGES/debian.layer"
}

image_python() {
	unpack_debs root python3 python3-pip python3-venv
	ln -s python3 root/usr/bin/python
	rm -f root/usr/lib/python3*/EXTERNALLY-MANAGED
	# Without byte code, every start would compile the standard library again.
	mkdir merged
	tar -C merged -xf "$IMAGES/debian.layer"
	cp -alf root/. merged/
	chroot merged sh -c '/usr/bin/python3 -m compileall -q /usr/lib/python3.*'
	cp -aln merged/usr/lib/python3.* root/usr/lib/
	pack_image python '{"Cmd": ["python3"]}' "$IMAGES/debian.layer" root
}

image_node() {
	conda_env "$PWD/root/opt/node" nodejs=22
	rm -rf root/opt/node/{conda-meta,include,share} root/opt/node/lib/*.a
	mkdir -p root/usr/local/bin
	ln -s /opt/node/bin/{node,npm,npx} root/usr/local/bin/
	pack_image node '{"Cmd": ["node"]}' "$IMAGES/debian.layer" root
}

image_php() {
	unpack_debs root php-cli
	local version ini
	version=$(basename root/etc/php/*)
	ln -sf "php$version" root/usr/bin/php
	mkdir -p "root/etc/php/$version/cli/conf.d"
	for ini in root/usr/share/php"$version"-*/*/*.ini; do cp "$ini" "root/etc/php/$version/cli/conf.d/"; done
	pack_image php '{"Cmd": ["php", "-a"]}' "$IMAGES/debian.layer" root
}

image_ruby() {
	unpack_debs root ruby ruby-webrick
	pack_image ruby '{"Cmd": ["irb"]}' "$IMAGES/debian.layer" root
}

cmd_load() {
	(($#)) || die "load needs an image archive"
	require_full
	local archive
	for archive; do
		nsenter -t "$(init_pid)" --mount --net ctr -n k8s.io images import - <"$archive" >/dev/null
	done
}

cmd_base_images() {
	require_full
	(($#)) || set -- static debian python node php ruby
	local name
	for name; do
		declare -F "image_$name" >/dev/null || die "no such base image: $name"
		[[ $name == static ]] || once image-debian image_debian
		once "image-$name" "image_$name"
		cmd_load "$IMAGES/$name.tar"
		echo "$IMAGE_PREFIX/$name:local"
	done
}
