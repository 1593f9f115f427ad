# shellcheck shell=bash
# Makes and removes the cgroups of the cluster. Sourced by cluster.sh.

# The cgroup v1 hierarchies of this machine, as mount point, controllers and own cgroup.
hierarchies() {
	awk -F: '$2 != "" {dir = $2; sub(/^name=/, "", dir); print "/sys/fs/cgroup/" dir, $2, $3}' /proc/self/cgroup
}

# Make the cluster's cgroups below the caller's own, so that any limit on the
# caller also holds for the pods, and list them in $RUN/cgroups.
make_cgroups() {
	[[ -d /sys/fs/cgroup/memory ]] || die "the full mode needs cgroup v1; use --control-plane-only"
	local name mount own group
	name=tenon-$(cksum <<<"$CLUSTER_DIR" | cut -d' ' -f1)
	while read -r mount _ own; do
		group=$mount${own%/}/$name
		echo "$group" >>"$RUN/cgroups"
		mkdir -p "$group"
		if [[ -e $group/cpuset.cpus ]]; then
			cat "$group/../cpuset.cpus" >"$group/cpuset.cpus"
			cat "$group/../cpuset.mems" >"$group/cpuset.mems"
		fi
	done < <(hierarchies)
}

remove_cgroups() {
	local group
	[[ -e $RUN/cgroups ]] || return 0
	while read -r group; do
		[[ ! -d $group ]] || find "$group" -depth -type d -delete || return
	done <"$RUN/cgroups"
}
