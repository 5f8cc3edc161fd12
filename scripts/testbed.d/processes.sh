# shellcheck shell=bash disable=SC2154 # dir is set by scripts/testbed
# The processes that a testbed starts, and the hosts that they run on.

PATIENCE_SECONDS=120

# await WHAT COMMAND...: polls until COMMAND succeeds.
await() {
	local deadline=$((SECONDS + PATIENCE_SECONDS))
	until "${@:2}"; do
		if ((SECONDS > deadline)); then
			echo "testbed: gave up waiting for $1" >&2
			return 1
		fi
		sleep 0.02
	done
}

# Prints when a live process began. With its id, that names it even once ids are reused.
birth_of() {
	local stat fields
	{ read -r stat <"/proc/$1/stat"; } 2>/dev/null || return 1
	read -ra fields <<<"${stat##*) }"
	# A zombie's other threads may still hold its sockets and devices.
	[[ ${fields[0]} != Z || ${fields[17]} -gt 1 ]] && echo "${fields[19]}"
}

# spawn NAME COMMAND...: runs COMMAND in the background, logging to NAME.log.
spawn() {
	"${@:2}" </dev/null >>"$dir/$1.log" 2>&1 &
	echo "$! $(birth_of $!)" >"$dir/$1.pid"
	disown
}

pid_of() {
	local pid birth
	{ read -r pid birth <"$dir/$1.pid"; } 2>/dev/null || return 1
	[[ $birth && $(birth_of "$pid") == "$birth" ]] && echo "$pid"
}

has_ended() {
	! pid_of "$1" >/dev/null
}

# enter HOST COMMAND...: replaces this process with COMMAND on HOST.
enter() {
	local holder
	holder=$(pid_of "$1-host") || die "testbed $name has lost its $1: take it down"
	exec nsenter --target "$holder" --net --mount --root env --chdir="$PWD" -- "${@:2}"
}

on() {
	(enter "$@")
}

# A host is a sleeping process that holds its namespaces. `ip netns` would add mounts to the real
# host, and would mount a new /sys, without the pinned BPF objects, for each command.
create_host() {
	spawn "$1-host" setsid unshare --net --mount --propagation private sleep infinity
	await "the $1's namespaces" is_holding "$1"
	on "$1" bash -es "$dir" "$1" <<-'END'
		mount -n -t sysfs sysfs /sys
		mount -n -t bpf bpf /sys/fs/bpf
		cd "$1"
		mount -n -t tmpfs -o mode=755 tmpfs /run
		mkdir -p "$1"
		mount -n --no-canonicalize --bind . "$1"

		echo "nameserver 127.0.0.1" >"$2-resolv.conf"
		resolv=$(realpath -m /etc/resolv.conf)
		[[ $resolv != /run/* ]] || install -D /dev/null "$resolv"
		[[ ! -e $resolv ]] || mount -n --bind "$1/$2-resolv.conf" "$resolv"
	END
}

# unshare runs sleep only once the namespaces exist and their mounts are private.
is_holding() {
	local holder
	holder=$(pid_of "$1-host") || die "cannot create namespaces: $(<"$dir/$1-host.log")"
	[[ $(<"/proc/$holder/comm") == sleep ]]
}

# Kills what was started on a host, other than its holder. Succeeds if nothing was left.
kill_guests() {
	local holder=$1 process found=0
	for process in /proc/[0-9]*; do
		if [[ $process/ns/net -ef /proc/$holder/ns/net && $process != "/proc/$holder" ]]; then
			kill -KILL "${process#/proc/}" 2>/dev/null || true
			found=1
		fi
	done
	return $found
}

destroy_host() {
	local holder service
	for service in "${!SERVICE_HOST[@]}"; do
		[[ ${SERVICE_HOST[$service]} != "$1" ]] || stop "$service" KILL
	done
	holder=$(pid_of "$1-host") || return 0
	# A holder that has not yet unshared is still in the real host's namespace.
	if [[ $(<"/proc/$holder/comm") == sleep ]]; then
		await "the $1's processes to end" kill_guests "$holder"
	fi
	stop "$1-host" KILL
}
