#!/bin/bash
# Honest clients keep working when both of the gateway's links lose and reorder packets, or one is slow.
# shellcheck source=selftests/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=selftests/helpers/dns.sh
source "$SELFTESTS/helpers/dns.sh"
require dnsperf nstat

# How many TCP segments a host has received ahead of their turn.
early_segments() {
	"$1" nstat --ignore --noupdate --zeros --json TcpExtTCPOFOQueue | jq -e .kernel.TcpExtTCPOFOQueue
}

# Only the policed connection ends at the server, so its kernel's counters are about that alone.
works_with_loss() {
	testbed impair --loss 0.5
	all_resolve loss 400
	(($(testbed dropped) > 0))
}

works_with_reordering() {
	local server_before gateway_before
	testbed impair --reorder 25
	server_before=$(early_segments server)
	gateway_before=$(early_segments gateway)
	all_resolve reordering 200
	equals "$(testbed dropped)" 0
	(($(early_segments server) > server_before))
	(($(early_segments gateway) > gateway_before))
}

openings_work_with_both() {
	local before round
	testbed impair --loss 0.5 --reorder 10
	before=$(counter prove.openings_verified)
	for round in {1..8}; do
		testbed restart unbound
		all_resolve "both-$round" 20
	done
	(($(counter prove.openings_verified) >= before + 8))
}

# An opening's correlations take longer at this rate than the gateway waits for the opening.
opens_on_a_slow_link() {
	testbed impair
	client tc qdisc replace dev eth0 root handle 1: htb default 1
	client tc class replace dev eth0 parent 1: classid 1:1 htb rate 2mbit
	testbed restart agent
	eventually resolves slow-link.test
}

testbed up
check "every query is answered at 0.5% loss" works_with_loss
check "every query is answered when packets overtake each other" works_with_reordering
check "new connections open under both" openings_work_with_both
check "a connection opens in the end at 2 Mb/s" opens_on_a_slow_link
check "no proof failed" equals "$(counter prove.checks_failed)" 0
finish
