# shellcheck shell=bash disable=SC2154 # dir is set by scripts/testbed
# Starting and stopping the testbed's daemons and servers.

declare -A SERVICE_HOST=([gateway]=gateway [agent]=client [unbound]=server [nginx]=server [iperf3]=server)

# start SERVICE [CONFIG]: returns once the service is ready, or fails with its log.
start() {
	local service=$1 config=${2:+$(realpath -m "$2")} command ready first_line
	has_ended "$service" || die "$service is already running"
	touch "$dir/$service.log"
	first_line=$(($(wc -l <"$dir/$service.log") + 1))
	case $service in
	gateway | agent)
		config=${config:-$dir/$service.toml}
		[[ $service != gateway ]] || echo "$config" >"$dir/gateway-config-path"
		if [[ $service == agent && ! -s $dir/token ]]; then
			(umask 077 && token --uses 1 >"$dir/token") || die "cannot make a token for the agent"
		fi
		command=(veilgate "$service" --config "$config")
		ready=(has_logged "$service" "$first_line" ready)
		;;
	unbound)
		cat "${config:-/dev/null}" >"$dir/unbound-extra.conf"
		command=(unbound -dd -c "$dir/unbound.conf")
		ready=(has_logged unbound "$first_line" "start of service")
		;;
	nginx)
		command=(nginx -e stderr -c "${config:-$dir/nginx.conf}")
		ready=(is_listening nginx)
		;;
	iperf3)
		command=(iperf3 --server --forceflush)
		ready=(is_listening iperf3)
		;;
	esac
	spawn "$service" enter "${SERVICE_HOST[$service]}" setsid "${command[@]}"
	if ! await "$service to start" has_ended_or "$service" "${ready[@]}" || has_ended "$service"; then
		stop "$service" KILL
		die "$service did not start:"$'\n'"$(tail -n "+$first_line" "$dir/$service.log")"
	fi
}

# stop NAME [SIGNAL]: returns once the process has ended. Stopping what is not running is fine.
stop() {
	local pid
	pid=$(pid_of "$1") || return 0
	kill "-${2:-TERM}" "$pid" || has_ended "$1"
	await "$1 to end" has_ended "$1"
}

has_ended_or() {
	has_ended "$1" || "${@:2}"
}

has_logged() {
	grep -qw "$3" <(tail -n "+$2" "$dir/$1.log")
}

is_listening() {
	[[ $(on server ss -Htlnp) == *"pid=$(pid_of "$1"),"* ]]
}

# answers HOST RESOLVER. A custom list may block the name, which is an answer too.
answers() {
	[[ $(on "$1" kdig "@$2" +time=1 +retry=0 ready.testbed 2>&1) =~ status:\ (NOERROR|NXDOMAIN) ]]
}

token() {
	local config=$dir/gateway.toml
	[[ ! -f $dir/gateway-config-path ]] || config=$(<"$dir/gateway-config-path")
	on gateway veilgate token --config "$config" "$@"
}

# Prints all that a service can read of its own memory, the kernel's ring buffers included.
memory() {
	local pid range permissions path from to
	pid=$(pid_of "$1") || die "$1 is not running"
	while read -r range permissions _ _ _ path; do
		# These are the kernel's own pages, which hold no payload and cannot be read from outside.
		[[ $permissions == r* && $path != \[v* && $path != *io_uring* ]] || continue
		from=$((16#${range%-*})) to=$((16#${range#*-}))
		dd if="/proc/$pid/mem" bs=1M iflag=skip_bytes,count_bytes skip=$from count=$((to - from)) \
			status=none || die "cannot read $range $path"
	done <<<"$(<"/proc/$pid/maps")"
}
