#!/bin/bash
# A client that goes round the agent gets no query to the resolver, as the resolver's log shows.
# shellcheck source=selftests/lib.sh
source "$(dirname "$0")/lib.sh"
require dnsperf

ADDRESSES=(192.0.2.53 2001:db8::53)
WAYS=(dot udp tcp doh dnsperf)

# directly WAY ADDRESS NAME: succeeds if the resolver answers.
directly() {
	local options
	case $1 in
	dot) options=(+tls) ;;
	udp) options=(+notcp) ;;
	tcp) options=(+tcp) ;;
	doh) options=(+https -p 8443) ;;
	dnsperf)
		seq -f "n%g.$3 A" 20 >"$WORK/$3"
		[[ $(client timeout 5 dnsperf -m dot -s "$2" -d "$WORK/$3" -n 1 -t 2) == *NOERROR* ]]
		return
		;;
	esac
	[[ $(client kdig "@$2" +time=2 +retry=0 +short "${options[@]}" "$3") == 192.0.2.80 ]]
}

every_way_works() {
	local address way
	for address in "${ADDRESSES[@]}"; do
		for way in "${WAYS[@]}"; do
			directly "$way" "$address" "$way.$1"
			resolver_saw "${address%53}1 $([[ $way != dnsperf ]] || echo n1.)$way.$1."
		done
	done
}

# The attempts run side by side, since each may have to time out.
no_way_works() {
	local address way attempt attempts=()
	for address in "${ADDRESSES[@]}"; do
		for way in "${WAYS[@]}"; do
			fails directly "$way" "$address" "$way-${#address}.$1" &
			attempts+=($!)
		done
	done
	for attempt in "${attempts[@]}"; do
		wait "$attempt"
	done
	resolver_never_saw "$1"
}

# Whatever the gateway might still hold has had the time to arrive.
nothing_arrives_late() {
	testbed start gateway
	testbed start agent
	eventually resolves honest.test
	resolver_saw honest.test
	resolver_never_saw direct.
}

testbed up --no-daemons
check "with no gateway, DoT, DoH and plain DNS all reach the resolver" every_way_works control.test

testbed start gateway
check "with no agent, a blocked name gets through in no way" no_way_works direct.blocked.test
check "nor does an allowed one" no_way_works direct.allowed.test

testbed start agent
check "an agent on the same host resolves names" eventually resolves beside.test
check "and does not open the way for other programs" no_way_works direct.beside.blocked.test

testbed stop agent
testbed stop gateway KILL
check "nothing gets through once the gateway has been killed" no_way_works direct.dead.blocked.test
check "nor when it is back" nothing_arrives_late
finish
