# shellcheck shell=bash disable=SC2034 # the tests use what is set here
# What the datapath's selftests share. Source it after lib.sh.

PINS=/sys/fs/bpf/veilgate
LAN=br0
declare -A CLIENT=([4]=10.0.0.2 [6]=fd00::2)
declare -A GATEWAY=([4]=10.0.0.1 [6]=fd00::1)
declare -A SERVER=([4]=192.0.2.53 [6]=2001:db8::53)
declare -A OTHER_SERVER=([4]=192.0.2.80 [6]=2001:db8::80)
# Every host echoes on these ports. The default rules police the first and reject the second.
POLICED=7001
REJECTED=7002
FREE=7003

default_rules() {
	cat <<-END
		[[rule]]
		name = "policed"
		to = { ports = [$POLICED] }
		mode = "prove"
		protocol = "dot"
		blocklists = ["blocklist.txt"]

		[[rule]]
		name = "rejected"
		to = { ports = [$REJECTED] }
		mode = "reject"
	END
}

# configure [SETTING...]: writes the gateway's configuration, with the rules on standard input.
# shellcheck disable=SC2120 # the settings are optional
configure() {
	{
		printf '%s\n' "[gateway]" "state_dir = \"gateway-state\"" "${@:-lan = [\"br0\"]}"
		cat
	} >"$TESTBED_DIR/gateway.toml"
}

# Brings up a testbed without daemons, in which every host echoes and notes what reaches it.
set_up() {
	local host
	require bpftool ethtool python3
	testbed up --no-daemons
	default_rules | configure
	for host in client gateway server; do
		"$TESTBED" exec $host -- python3 "$SELFTESTS/helpers/probe.py" serve $POLICED $REJECTED $FREE \
			>"$WORK/echo-$host" 2>&1 &
		disown
		$host nft -f - <<-END
			table inet watch {
				set arrived { typeof th sport . th dport; flags dynamic; size 65535; }
				chain arriving {
					type filter hook prerouting priority -500
					meta l4proto { tcp, udp } add @arrived { th sport . th dport }
				}
			}
		END
		eventually grep -q ready "$WORK/echo-$host"
	done
	# For connections that the server opens.
	server ip route add 10.0.0.0/24 via 192.0.2.1
	server ip route add fd00::/64 via 2001:db8::1
}

# probe HOST ARGUMENT...: see probe.py.
probe() {
	"$1" python3 "$SELFTESTS/helpers/probe.py" "${@:2}"
}

# expect OUTCOME ARGUMENT...: probes from the client.
expect() {
	equals "$(probe client "${@:2}")" "$1"
}

# in_background NAME HOST ARGUMENT...: starts a probe that goes on until `outcome_of NAME`.
in_background() {
	rm -f "$WORK/$1".*
	probe "${@:2}" --until "$WORK/$1.go" >"$WORK/$1.out" 2>&1 &
	eventually test -s "$WORK/$1.out"
}

outcome_of() {
	touch "$WORK/$1.go"
	eventually awk 'END { exit NR < 2 }' "$WORK/$1.out"
	tail -n 1 "$WORK/$1.out"
}

mac_of() {
	gateway cat "/sys/class/net/$1/address"
}

# send_frame ARGUMENT...: from the client to the gateway. See frames.py.
send_frame() {
	client python3 "$SELFTESTS/helpers/frames.py" --to-mac "$(mac_of "$LAN")" "$@"
}

# A source port that no other check has used.
fresh_port() {
	echo >>"$WORK/ports"
	echo $((20000 + $(wc -l <"$WORK/ports")))
}

# arrived HOST SOURCE_PORT PORT
arrived() {
	"$1" nft get element inet watch arrived "{ $2 . $3 }" >/dev/null 2>&1
}

# Sends a packet after all others and waits for it, so that what has not arrived never will.
never_arrived() {
	local port
	port=$(fresh_port)
	expect echoed udp "${SERVER[4]}" $FREE --source-port "$port"
	arrived server "$port" $FREE
	fails arrived "$@"
}

dump() {
	gateway bpftool --json map dump pinned "$PINS/$1" | jq 'map(.formatted)'
}

kernel_counter() {
	dump counters | jq -e "[.[0].values[].value.$1 | numbers] | add"
}

counter_exceeds() {
	local value
	value=$(kernel_counter "$1") && ((value > $2))
}

# counts COUNTER COMMAND...: COMMAND succeeds and makes the counter grow.
counts() {
	local before
	before=$(kernel_counter "$1")
	"${@:2}"
	eventually counter_exceeds "$1" "$before"
}

# flow CLIENT_PORT FILTER: applies a jq filter to the flow's entry, and fails if there is none.
flow() {
	dump flows | jq -e ".[] | select(.key.client_port == $1).value | $2"
}

reload() {
	gateway "$VEILGATE" reload
}

# offload on|off HOST DEVICE: without offload, checksums are really computed and checked.
offload() {
	"$2" ethtool -K "$3" tx "$1" rx "$1" >/dev/null 2>&1 || "$2" ethtool -K "$3" tx "$1" >/dev/null
}

# refusals_work VERSION
refusals_work() {
	expect refused connect "${SERVER[$1]}" $REJECTED
	expect refused udp "${SERVER[$1]}" $REJECTED
	expect refused udp "${SERVER[$1]}" $POLICED --size 1200
}
