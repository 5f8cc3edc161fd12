#!/bin/bash
# The gateway learns no queried name. Each search is also shown to find a name that is there.
# shellcheck source=selftests/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=selftests/helpers/dns.sh
source "$SELFTESTS/helpers/dns.sh"
require python3 dnsperf

WIRETAP=$BINARIES/libveilgate_wiretap.so
[[ -e $WIRETAP ]] || skip_all "needs $WIRETAP"

random_label() {
	openssl rand -base64 48 | tr -dc '[:alpha:]' | cut -c -20
}
ALLOWED=$(random_label)
BLOCKED=$(random_label)
LISTED=$(random_label)
EXPOSED=$(random_label)

forms_in() {
	python3 "$SELFTESTS/helpers/find-label.py" "$@"
}

forms_in_memory_of() {
	testbed memory "$1" >"$WORK/memory"
	forms_in "$WORK/memory" "${@:2}"
}

# holds FORM COMMAND...
holds() {
	local forms
	forms=$("${@:2}")
	contains "$forms" "$1"
}

holds_no_name() {
	local forms
	forms=$("$@" "$ALLOWED" "$BLOCKED")
	equals "$forms" nothing
}

# dnsperf, unlike kdig, sends a name in the letter case that it was given.
queries_are_proved() {
	local before
	before=$(counter prove.records_verified)
	eventually resolves "$ALLOWED.test"
	resolves "tcp.$ALLOWED.test" +tcp
	is_blocked "$BLOCKED.blocked.test"
	all_resolve "$ALLOWED" 40
	(($(counter prove.records_verified) >= before + 42))
}

the_wiretap_missed_nothing() {
	local received
	received=$(counter control.bytes_received)
	((received > 0 && $(stat -c %s "$WORK/gateway.read") * 100 >= received * 98))
}

# The gateway parks this query, which is not TLS, and then resets its connection.
a_name_sent_in_the_clear_is_found() {
	fails client kdig @192.0.2.53 -p 853 +tcp +time=2 +retry=0 "$EXPOSED.test"
	holds text forms_in_memory_of gateway "$EXPOSED"
}

an_unaligned_name_is_found() {
	python3 -c 'import sys; data = sys.stdin.buffer.read()
sys.stdout.buffer.write((int.from_bytes(data, "little") << 3).to_bytes(len(data) + 1, "little"))' \
		<<<"$ALLOWED" >"$WORK/shifted"
	holds unaligned forms_in "$WORK/shifted" "$ALLOWED"
}

the_gateway_says_no_name() {
	{
		testbed log gateway
		gateway veilgate status --json
		find "$TESTBED_DIR/gateway-state" -type f -exec cat {} +
	} >"$WORK/said"
	holds text forms_in "$WORK/said" records_verified
	holds_no_name forms_in "$WORK/said"
}

printf '%s\n' blocked.test "$LISTED.listed.test" >"$WORK/list"
testbed up --no-daemons --blocklist "$WORK/list"
for daemon in gateway agent; do
	VEILGATE_LOG=trace LD_PRELOAD=$WIRETAP VEILGATE_WIRETAP=$WORK/$daemon testbed start $daemon
done

check "the names are asked for, and proved" queries_are_proved

check "the gateway's memory holds no queried name" holds_no_name forms_in_memory_of gateway
check "control: the agent's memory does" holds text forms_in_memory_of agent "$ALLOWED"
check "control: the gateway's holds a listed name's key" holds key forms_in_memory_of gateway "$LISTED"
check "control: and a name that is sent to it in the clear" a_name_sent_in_the_clear_is_found

check "the gateway decrypts no queried name" holds_no_name forms_in "$WORK/gateway.read"
check "nor does it send one" holds_no_name forms_in "$WORK/gateway.written"
check "control: the wiretap has all that the gateway received" the_wiretap_missed_nothing
check "control: it shows the list going to the agent" holds key forms_in "$WORK/gateway.written" "$LISTED"
check "control: on the agent it shows the queries" holds text forms_in "$WORK/agent.written" "$ALLOWED"
check "control: a name in packed bits would be found" an_unaligned_name_is_found

check "the gateway's most detailed log, status and state hold no queried name" the_gateway_says_no_name
finish
