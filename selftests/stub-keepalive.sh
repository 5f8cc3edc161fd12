#!/bin/bash
# The agent keeps its proven connection through idle time, and then lets it go.
# shellcheck source=selftests/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=selftests/helpers/stub.sh
source "$SELFTESTS/helpers/stub.sh"
require kdig

asked_at_least() {
	(($(times_asked "$1") >= $2))
}

opened_at_least() {
	(($(connections_opened) >= $1))
}

# kept_by_probes NAME: the connection outlives two probes for NAME, and so the resolver's limit.
kept_by_probes() {
	local opened
	opened=$(connections_opened)
	eventually asked_at_least "$1" $(($(times_asked "$1") + 2))
	resolves "after-$RANDOM.test"
	equals "$(connections_opened)" "$opened"
}

is_disconnected() {
	[[ -z $(client ss -Htn state established dport = :853) ]]
}

# start_with [UNBOUND_OPTION...]
start_with() {
	testbed stop agent
	start_unbound "$@"
	start_agent
	eventually resolves first.test
}

ANNOUNCE_FIVE_SECONDS=("edns-tcp-keepalive: yes" "edns-tcp-keepalive-timeout: 5000" "tcp-idle-timeout: 5000")

ten_second_resolver() {
	start_with "tcp-idle-timeout: 10000"
	kept_by_probes localhost
}

announced_limit() {
	start_with "${ANNOUNCE_FIVE_SECONDS[@]}"
	kept_by_probes localhost
}

learnt_limit() {
	start_with "tcp-idle-timeout: 5000"
	eventually opened_at_least 3
	agent_logged resumed
	kept_by_probes localhost
}

idle_period_ends() {
	start_unbound
	start_agent "keepalive_seconds = 3"
	eventually resolves first.test
	eventually agent_logged "closing the connection"
	eventually is_disconnected
	local opened
	opened=$(connections_opened)
	is_blocked blocked.test
	resolves first.test
	equals "$(connections_opened)" "$opened"
	resolves reopened.test
	contains "$(grep "connected with" "$TESTBED_DIR/agent.log" | tail -n 1)" resumed
}

blocked_probe_name() {
	testbed stop agent
	echo '||localhost^' >>"$TESTBED_DIR/blocklist.txt"
	testbed restart gateway
	start_with "${ANNOUNCE_FIVE_SECONDS[@]}"
	is_blocked localhost
	kept_by_probes ""
}

testbed up
check "a resolver that closes after ten idle seconds keeps the connection" ten_second_resolver
check "an announced idle limit is respected" announced_limit
check "a shorter limit is learnt from two closes, with resumption" learnt_limit
check "after the idle period only an uncached query reopens the connection" idle_period_ends
check "the probe moves to another name when the policy blocks the first" blocked_probe_name
finish
