#!/bin/bash
# Honest clients, end to end: kdig and dnsperf, the agent, the gateway and a real unbound.
# shellcheck source=selftests/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=selftests/helpers/dns.sh
source "$SELFTESTS/helpers/dns.sh"
require dnsperf tcpdump

# longest_below NAME: a name of 253 characters, which is 255 bytes on the wire.
longest_below() {
	local name=$1 room
	while room=$((253 - ${#name} - 1)) && ((room > 0)); do
		name=$(printf '%0*d' $((room > 63 ? 63 : room)) 0).$name
	done
	equals ${#name} 253
	echo "$name"
}

restart_agent() {
	testbed restart agent "$(agent_config "$@")"
	eventually resolves restarted.test
}

# How a name appears in unbound's log, which cuts the last label off the longest ones.
as_logged() {
	((${#1} < 253)) && echo " $1. " || echo " ${1%.*}.&"
}

# is_proved NAME [KDIG_ARGUMENT...]: it resolves, at the resolver, by way of a verified proof.
is_proved() {
	local before
	before=$(counter prove.records_verified)
	resolves "$@"
	resolver_saw "$(as_logged "$1")"
	(($(counter prove.records_verified) > before))
}

never_leave() {
	local name
	for name; do
		is_blocked "$name"
		resolver_never_saw "$(as_logged "$name")"
	done
}

neighbours_of_blocked_names_resolve() {
	local name
	for name in test unblocked.test blocked0.test blocke.test blocked.test.example example.com \
		below.exact.test 'dot\.blocked.test'; do
		resolves "$name"
	done
}

every_type_is_blocked() {
	local type
	for type in AAAA MX TXT HTTPS TYPE65280; do
		is_blocked types.blocked.test -t "$type"
	done
	resolver_never_saw types.blocked.test
}

ipv6_addresses_resolve() {
	equals "$(ask six.test -t AAAA +short)" 2001:db8::80
}

the_c_library_uses_the_stub() {
	contains "$(client getent ahostsv4 libc.test)" 192.0.2.80
	fails client getent ahostsv4 libc.blocked.test
}

longest_names_are_exact() {
	local listed
	listed=$(longest_below listed.test)
	is_proved "$(longest_below "$1.test")"
	is_proved "1${listed:1}"
	never_leave "$listed" "$(longest_below blocked.test)"
}

# suite_works NAME CODE: the ServerHello on the wire shows that this is the suite in use.
suite_works() {
	local capture
	# With a session id of 32 bytes, the chosen suite is at byte 76 of a ServerHello record.
	local payload='((tcp[12] & 0xf0) >> 2)'
	"$TESTBED" exec server -- timeout 60 tcpdump -ni eth0 -c 1 --immediate-mode \
		"src port 853 and tcp[$payload] = 22 and tcp[$payload + 76 : 2] = $2" &>"$WORK/$2.capture" &
	capture=$!
	eventually grep "listening on" "$WORK/$2.capture"
	restart_agent "suites = [\"$1\"]"
	wait "$capture"
	all_resolve "suite-$2" 20
	longest_names_are_exact "suite-$2"
}

ipv6_works() {
	sed 's/^gateway = .*/gateway = "[fd00::1]:7443"/' -i "$TESTBED_DIR/agent.toml"
	restart_agent 'resolvers = [{ address = "2001:db8::53", name = "resolver.test" }]'
	is_proved over-ipv6.test
	resolver_saw "2001:db8::1 over-ipv6.test."
	all_resolve ipv6 40
}

one_connection_serves_many_queries() {
	local before
	resolves warm.test
	before=$(counter prove.openings_verified)
	all_resolve many 400
	equals "$(counter prove.openings_verified)" "$before"
}

other_traffic_flows_meanwhile() {
	local transfer
	"$TESTBED" exec client -- iperf3 --client 192.0.2.53 --time 3 --bitrate 200M --json \
		>"$WORK/iperf3.json" &
	transfer=$!
	all_resolve beside-iperf3 60 -Q 30
	wait "$transfer"
	jq -e '.end.sum_received.bytes > 0' "$WORK/iperf3.json"
}

a_reload_reaches_the_agent() {
	resolves late.test
	sed -i 's/^ads.example.com$/late.test/' "$TESTBED_DIR/blocklist.txt"
	gateway veilgate reload
	eventually is_blocked late.test
	never_leave below.late.test
	is_proved now-allowed.ads.example.com
}

survives_restart_of() {
	testbed restart "$1"
	eventually resolves "restarted-$1.test"
	is_proved "after-$1.test"
	never_leave "after-$1.blocked.test"
}

printf '%s\n' blocked.test ads.example.com "0.0.0.0 exact.test" "$(longest_below listed.test)" \
	>"$WORK/list"
testbed up --blocklist "$WORK/list"

check "an allowed name resolves over UDP" is_proved udp.test
check "an allowed name resolves over TCP" is_proved tcp.test +tcp
check "an AAAA query resolves" ipv6_addresses_resolve
check "blocked names never reach the resolver" never_leave blocked.test ads.example.com exact.test
check "nor do their subdomains" never_leave a.blocked.test a.b.c.ads.example.com
check "a blocked name is blocked for every type" every_type_is_blocked
check "names next to blocked ones resolve" neighbours_of_blocked_names_resolve
check "the C library gets the same answers" the_c_library_uses_the_stub
check "255-byte names are told apart by their first letter" longest_names_are_exact long
check "400 pipelined queries share one opening" one_connection_serves_many_queries
check "iperf3 and queries run side by side" other_traffic_flows_meanwhile
check "a changed list takes effect on reload" a_reload_reaches_the_agent
check "names resolve after the resolver restarts" survives_restart_of unbound
check "names resolve after the gateway restarts" survives_restart_of gateway
check "AES-128-GCM works" suite_works TLS_AES_128_GCM_SHA256 0x1301
check "AES-256-GCM works" suite_works TLS_AES_256_GCM_SHA384 0x1302
check "ChaCha20-Poly1305 works" suite_works TLS_CHACHA20_POLY1305_SHA256 0x1303
check "the resolver and the gateway can both be on IPv6" ipv6_works
check "no proof by an honest agent failed" equals "$(counter prove.checks_failed)" 0
finish
