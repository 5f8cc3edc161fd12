#!/bin/bash
# Odd TCP from a hand-made client, and what a real server's socket reads of it through the gate.
# shellcheck source=selftests/lib.sh
source "$(dirname "$0")/lib.sh"
require python3 sysctl

PEERS=$SELFTESTS/helpers/gate_peers.py

play() {
	client python3 "$PEERS" "$1" "$WORK"
}

# gate_has FILTER: whether a jq filter holds for the gate's counters.
gate_has() {
	counter "gate | $1"
}

# ends_as SCENARIO REASON: the scenario passes, and one more flow is closed for that reason.
ends_as() {
	local before
	before=$(counter "gate.closed_$2")
	play "$1"
	eventually gate_has ".closed_$2 > $before"
}

# A server that always answers with cookies, as any does during a flood.
with_syn_cookies() {
	server sysctl -q net.ipv4.tcp_syncookies=2
	trap 'server sysctl -q net.ipv4.tcp_syncookies=1' EXIT
	"$@"
}

# Each of the server's packets takes half a second.
over_a_slow_link() (
	server tc qdisc add dev eth0 root handle 1: htb default 1
	trap 'server tc qdisc delete dev eth0 root' EXIT
	server tc class add dev eth0 parent 1: classid 1:1 htb rate 16kbit overhead 1000 burst 1 cburst 1 quantum 1514
	"$@"
)

with_forgetful_nat() {
	local timeout=net.netfilter.nf_conntrack_tcp_timeout
	gateway sysctl -q "$timeout"_{established,unacknowledged,syn_sent}=1
	trap 'gateway sysctl -q net.netfilter.nf_conntrack_tcp_timeout_{established,unacknowledged,syn_sent}=300' EXIT
	"$@"
}

pickup_is_off() {
	[[ $(gateway sysctl -n net.netfilter.nf_conntrack_tcp_loose) == 0 ]]
}

pickup_is_turned_off_again() {
	gateway sysctl -q net.netfilter.nf_conntrack_tcp_loose=1
	eventually pickup_is_off
}

forged_syn_is_dropped() {
	play fragmented_syn_from_the_server
	eventually counter 'datapath | .dropped_fragment + .dropped_not_from_wan > 0'
}

everything_is_given_back() {
	eventually gate_has '.flows == 0 and .buffered_bytes == 0'
	gate_has '.datapath_errors == 0'
}

survives_a_flood() {
	ends_as syn_flood overload
	gate_has '.flows <= 16384'
	testbed start agent
	eventually resolves flooded.test
}

testbed up --no-daemons
# Fast Open for every listener, with no cookie needed.
server sysctl -q net.ipv4.tcp_fastopen=$((0x602))
# Otherwise NAT, not the gate, would stop some of these segments.
gateway sysctl -q net.netfilter.nf_conntrack_tcp_be_liberal=1
gateway sysctl -q net.netfilter.nf_conntrack_tcp_timeout_close=1
client ip address add 10.0.0.3/24 dev eth0
client nft -f - <<-'END'
	table ip gate {
		chain output {
			type filter hook output priority 0
			ip daddr 192.0.2.80 tcp flags & rst == rst meta mark != 77 drop
		}
	}
END
"$TESTBED" exec server -- python3 "$PEERS" serve "$WORK" &
disown
eventually test -e "$WORK/ready"

check "with no gateway, data on a SYN is read" play ungated_syn_data
check "with no gateway, shifted answers to a SYN cookie reach the server" with_syn_cookies play ungated_cookie_shift
check "with no gateway, an urgent pointer takes a byte out" play ungated_urgent

testbed start gateway
check "data on a SYN is stripped" play syn_data
check "shifted answers to a SYN cookie never reach the server" with_syn_cookies play cookie_shift
check "nor does more than one packet before its answer" with_syn_cookies play first_flight
check "two handshakes cannot be crossed" with_syn_cookies over_a_slow_link play crossed_handshakes
check "an urgent pointer resets both ends" ends_as urgent urgent_data
check "so does a stream that is not TLS" ends_as not_tls not_tls
check "reordered bytes cross the wrap of sequence numbers" play wrap
check "a keepalive with a garbage byte is answered" play keepalive
check "a reset, a FIN and data from outside the window change nothing" play blind_segments
check "a reset that only the gate sees opens no way" ends_as reset_that_expires_on_the_way aborted
check "one that only NAT would believe never reaches it" play reset_that_only_nat_believes
check "a flow that NAT has forgotten reaches no other connection" with_forgetful_nat play forgotten_by_nat
check "NAT is kept from picking flows up in mid-stream" pickup_is_turned_off_again
check "a reused 4-tuple resets the old connection and starts a new one" ends_as reused_tuple replaced
check "a client cannot exempt a flow with a fragmented SYN in the server's name" forged_syn_is_dropped
check "a clean close resets nobody" ends_as clean_close finished
check "flows and buffers are given back" everything_is_given_back
check "a SYN flood stays within its client's share, and an agent there still resolves" survives_a_flood
finish
