#!/bin/bash
# Starting, reloading, stopping and restarting the daemons.
# shellcheck source=selftests/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=selftests/helpers/control.sh
source "$SELFTESTS/helpers/control.sh"

require curl setpriv
testbed up
CONFIG=$TESTBED_DIR/gateway.toml
LIST=$TESTBED_DIR/blocklist.txt
cp "$CONFIG" "$WORK/good.toml"

reload() {
	gateway "$VEILGATE" reload
}

web_works() {
	client curl -sS --max-time 20 --cacert "$TESTBED_DIR/ca.pem" https://192.0.2.80/
}

plain_dns_works() {
	client kdig @192.0.2.53 +time=1 +retry=0 "$@"
}

counters() {
	local records bytes
	records=$(counter prove.records_verified)
	bytes=$(counter control.bytes_received)
	resolves_afresh
	counter_above prove.records_verified "$records"
	counter_above control.bytes_received "$bytes"
	counter_is 'rules | map(.name + ":" + .mode) | join(" ")' '"encrypted-dns:prove unproved-dns:reject"'
	counter_is 'rules[0].entries' 3
	gateway "$VEILGATE" status | grep -E '^  agents_connected +1$'
}

list_change() {
	resolves newly.test
	echo newly.test >>"$LIST"
	reload
	eventually is_blocked newly.test
	is_blocked below.newly.test
	resolves_afresh
	resolver_never_saw below.newly.test
}

hangup() {
	sed -i /^newly.test/d "$LIST"
	kill -HUP "$(testbed pid gateway)"
	eventually resolves newly.test
	counter_is control.sessions_started 1
}

rule_change() {
	web_works
	printf '[[rule]]\nname = "web"\nto = { ports = [443] }\nmode = "reject"\n' >>"$CONFIG"
	reload
	fails web_works
	resolves_afresh
	cp "$WORK/good.toml" "$CONFIG"
	reload
	web_works
}

# bad_reload FILE SED_SCRIPT MESSAGE
bad_reload() {
	cp "$1" "$WORK/saved"
	sed -i "$2" "$1"
	exits_saying "$3" gateway reload
	cp "$WORK/saved" "$1"
	contains "$(counter gateway.last_reload_error)" "$3"
	is_blocked blocked.test
	resolves_afresh
	web_works
	fails plain_dns_works plain.test
}

many_reloads() {
	local pids=() pid
	for _ in {1..8}; do
		reload &
		pids+=($!)
	done
	for pid in "${pids[@]}"; do
		wait "$pid"
	done
	counter_is 'gateway.last_reload_error == null' true
	resolves_afresh
}

second_gateway() {
	exits_saying "another gateway is running" gateway gateway --config "$CONFIG"
	resolves_afresh
	counter_is control.agents_connected 1
}

only_root_may_ask() {
	cp "$VEILGATE" "$WORK/veilgate"
	chmod 755 "$WORK"
	contains "$(gateway setpriv --reuid 65534 "$WORK/veilgate" reload 2>&1)" "try sudo"
}

logged_ready() {
	contains "$(cat "$1")" "ready:"
}

# The kernel hands /proc/PID/mem to root when a process cannot be dumped.
no_core_dumps() {
	local pid
	install -d -o 65534 "$WORK/unprivileged"
	new_agent_config unprivileged "$(testbed token)"
	sed -i 's/^ca_file.*/listen = "127.0.0.1:5353"/' "$WORK/unprivileged.toml"
	"$TESTBED" exec client -- setpriv --reuid 65534 "$WORK/veilgate" agent \
		--config "$WORK/unprivileged.toml" &>"$WORK/unprivileged.log" &
	pid=$!
	eventually logged_ready "$WORK/unprivileged.log"
	equals "$(stat -c %u "/proc/$pid" "/proc/$pid/mem" | xargs)" "65534 0"
	kill "$pid"
	wait "$pid"
}

# gateway_outage SIGNAL
gateway_outage() {
	testbed stop gateway "$1"
	exits_saying "no gateway is running" gateway status
	web_works
	fails plain_dns_works "plain-$1.test"
	fails plain_dns_works +tls "direct-$1.test"
	resolver_never_saw "-$1.test"
	is_blocked blocked.test
	echo "while-down-$1.test" >>"$LIST"
	testbed start gateway
	eventually resolves_afresh
	eventually is_blocked "while-down-$1.test"
}

# agent_restart SIGNAL
agent_restart() {
	testbed stop agent "$1"
	eventually counter_is control.agents_connected 0
	testbed start agent
	eventually resolves_afresh
	is_blocked blocked.test
}

# As after a power cut: the gateway's end of the connection goes, and the agent is not told.
silent_death() {
	local sessions
	sessions=$(testbed log agent | grep -c 'connected to the gateway')
	gateway nft 'add table ip cut; add chain ip cut out { type filter hook output priority 0; }'
	gateway nft add rule ip cut out tcp sport 7443 drop
	eventually logged agent "timed out"
	gateway nft delete table ip cut
	eventually resolves_afresh
	equals "$(testbed log agent | grep -c 'connected to the gateway')" $((sessions + 1))
}

new_bridge() {
	gateway ip link delete br0
	gateway ip link add br0 type bridge
	gateway ip link set lan0 master br0
	gateway ip address add 10.0.0.1/24 dev br0
	gateway ip link set br0 up
	client ip neighbour flush all
	testbed restart agent
	eventually resolves_afresh
}

# failed_start SED_SCRIPT MESSAGE
failed_start() {
	testbed stop gateway
	gateway "$VEILGATE" detach
	sed "$1" "$CONFIG" >"$TESTBED_DIR/broken.toml"
	exits_saying "$2" gateway gateway --config "$TESTBED_DIR/broken.toml"
	plain_dns_works unfiltered.test
}

check "status shows the rules and counts proofs and bytes" counters
check "the agent follows a list that was reloaded" list_change
check "SIGHUP reloads too, within the same session" hangup
check "a reload changes the rules" rule_change
check "a broken configuration keeps the last good policy" bad_reload "$CONFIG" 's/"reject"/reject/' gateway.toml:
check "so does a missing list, even beside a good change" \
	bad_reload "$CONFIG" 's/blocklist.txt/missing.txt/; s/"reject"/"pass"/' missing.txt
check "so does a list that is an error page" bad_reload "$LIST" '1i <!DOCTYPE html><html>' blocklist.txt
check "so does a setting that takes a restart" bad_reload "$CONFIG" '/^lan/a workers = 3' "takes a restart"
check "reloads at the same time all succeed" many_reloads
check "a second gateway is refused and harms nothing" second_gateway
check "other users cannot reload" only_root_may_ask
check "a daemon cannot be dumped, and ends cleanly" no_core_dumps
check "a stopped gateway still enforces, and the agent comes back" gateway_outage TERM
check "so does a killed one" gateway_outage KILL
check "the agent restarts" agent_restart TERM
check "a killed agent restarts" agent_restart KILL
check "the agent notices a gateway that has gone silent" silent_death
check "agents can connect through a LAN device that was made anew" new_bridge
check "a start with a missing list attaches nothing" failed_start s/blocklist.txt/missing.txt/ missing.txt
check "nor does one with an unknown device" failed_start s/br0/br7/ br7
finish
