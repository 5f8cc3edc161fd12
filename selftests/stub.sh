#!/bin/bash
# The agent's DNS stub as its clients see it.
# shellcheck source=selftests/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=selftests/helpers/stub.sh
source "$SELFTESTS/helpers/stub.sh"
require dnsperf python3 setpriv

every_address_and_transport() {
	local address transport
	for address in 127.0.0.1 ::1 127.0.0.2@5300 ::1@5300; do
		for transport in notcp tcp; do
			equals "$(client kdig "@$address" "+$transport" +short "$transport.$RANDOM.test")" 192.0.2.80
		done
	done
}

blocked_whatever_the_type() {
	local type
	for type in A AAAA HTTPS TXT ANY TYPE65280; do
		is_blocked Sub.Blocked.test -t "$type"
	done
	is_blocked blocked.test -c CH -t TXT +tcp
	replies_with blocked.test "status: NXDOMAIN" -- +noedns
	resolver_never_saw blocked.test
}

truncation() {
	replies_with big.test "Flags: qr aa tc" "ANSWER: 0" -- +noedns +ignore
	replies_with big.test "Flags: qr aa tc" "ANSWER: 0" -- +bufsize=900 +ignore
	replies_with big.test "ANSWER: 60" "(UDP)" -- +bufsize=1232 +ignore
	replies_with big.test "ANSWER: 60" "(TCP)" -- +noedns
	equals "$(times_asked big.test)" 1
}

edns() {
	replies_with edns.test "status: BADVERS" "Version: 0" -- +edns=1
	replies_with edns.test "status: NOERROR" "flags: do;" " cd;" -- +dnssec +cdflag
	replies_with edns.test "status: NOERROR" "ADDITIONAL: 0" -- +noedns
	# Header, question, one address and an empty OPT record: the resolver's padding is gone.
	replies_with edns.test "Received 54 B" -- +padding=64 +cookie +subnet=198.51.100.0/24
}

ttl_is_below() {
	(($(ask "$1" +noall +answer | awk '{ print $2 }') < $2))
}

asked_again() {
	ask "$1"
	(($(times_asked "$1") == 2))
}

caching() {
	resolves cached.test
	eventually ttl_is_below CACHED.test 300
	equals "$(times_asked cached.test)" 1
	resolves cached.test +dnssec
	resolves cached.test +cdflag
	equals "$(times_asked cached.test)" 3
	resolves brief.test
	eventually asked_again brief.test
}

negative_caching() {
	replies_with no.empty.test "status: NXDOMAIN" SOA
	replies_with no.empty.test "status: NXDOMAIN" SOA
	equals "$(times_asked no.empty.test)" 1
}

policy_before_cache() {
	resolves later.test
	echo later.test >>"$TESTBED_DIR/blocklist.txt"
	gateway veilgate reload
	eventually is_blocked later.test
}

coalescing() {
	raw_client coalescing
	equals "$(times_asked shared.slow.test)" 1
}

slow_name() {
	local opened
	opened=$(connections_opened)
	replies_with one.slow.test "status: SERVFAIL" "EDE: 22"
	resolves after-the-slow-name.test
	equals "$(connections_opened)" "$opened"
}

load() {
	local report
	seq -f 'load%g.test A' 300 >"$WORK/queries"
	report=$(client dnsperf -s 127.0.0.1 -d "$WORK/queries" -n 1 -c 4 -q 20 -t 20)
	contains "$report" "NOERROR 300 (100.00%)"
}

# The kernel gives a process's files in /proc to root's group once it is not dumpable.
no_core_dumps() {
	local config agent
	config=$(agent_config 'listen = "127.0.0.1:5301"')
	"$TESTBED" exec client -- setpriv --regid=65534 --clear-groups \
		veilgate agent --config "$config" 2>"$WORK/second.log" &
	agent=$!
	eventually grep -w ready "$WORK/second.log"
	equals "$(stat -c %g "/proc/$agent" "/proc/$agent/environ" | xargs)" "65534 0"
	kill "$agent"
	wait "$agent"
}

# refuses_to_start MESSAGE [LINE...]
refuses_to_start() {
	fails client timeout 20 veilgate agent --config "$(agent_config "${@:2}")" 2>"$WORK/error"
	contains "$(<"$WORK/error")" "$1"
}

clear_refusals() {
	refuses_to_start "cannot listen on 127.0.0.1:53"
	refuses_to_start "No such file" 'ca_file = "missing.pem"'
	refuses_to_start "larger than" 'ca_file = "/dev/zero"'
	refuses_to_start "no certificate" 'ca_file = "agent.toml"'
}

without_a_resolver() {
	resolves kept.test
	testbed stop unbound
	is_blocked blocked.test
	resolves kept.test
	replies_with new.test "status: SERVFAIL" "EDE: 23"
}

without_a_gateway() {
	start_unbound
	testbed stop gateway
	is_blocked blocked.test
	resolves kept.test
	replies_with unproved.test "status: SERVFAIL" "EDE: 14"
	resolver_never_saw unproved.test
	testbed start gateway
	eventually resolves proved-again.test
}

testbed up
silence_the_slow_zone
mapfile -t addresses < <(seq -f 'local-data: "big.test. A 192.0.2.%g"' 60)
start_unbound 'local-zone: "big.test." static' "${addresses[@]}" \
	'local-zone: "brief.test." static' 'local-data: "brief.test. 1 A 192.0.2.80"' \
	'local-zone: "empty.test." static' 'local-data: "empty.test. SOA a. b. 1 2 3 4 300"' \
	"${SLOW_ZONE[@]}"
start_agent 'listen = ["127.0.0.1:53", "[::1]:53", "[::]:5300"]'
eventually resolves warm.test

check "UDP and TCP are answered on every listen address" every_address_and_transport
check "a blocked name of any type or class gets NXDOMAIN, Blocked" blocked_whatever_the_type
check "a reply is truncated to the client's size" truncation
check "EDNS versions, flags and options" edns
check "answers are cached by flags, age and expire" caching
check "negative answers are cached" negative_caching
check "a newly blocked name is not served from the cache" policy_before_cache
check "clients with the same ID get their own answers, in their own case" raw_client clashing_ids
check "a TCP client can pipeline and then shut down its side" raw_client pipelining
check "a slow answer does not hold up the next" raw_client reordering
check "identical queries go upstream once" coalescing
check "a slow name gets SERVFAIL and leaves the connection open" slow_name
check "bad queries get FORMERR, NOTIMP or nothing" raw_client bad_queries
check "idle TCP clients cannot crowd others out" raw_client crowding
check "a TCP client that does not read is held back" raw_client deaf_client
check "dnsperf loses no query" load
check "a burst of 3,000 queries is queued whole" raw_client burst "$(testbed pid agent)"
check "a busy port or a bad ca_file is named at start-up" clear_refusals
check "blocked and cached names are answered with the resolver down" without_a_resolver
check "with the gateway down the same holds, and nothing is sent" without_a_gateway
testbed stop agent
check "the agent cannot dump core, and stops cleanly on SIGTERM" no_core_dumps
finish
