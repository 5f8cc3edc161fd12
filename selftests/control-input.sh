#!/bin/bash
# Bad input on the control channel ends that connection alone, while an agent goes on working.
# shellcheck source=selftests/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=selftests/helpers/control.sh
source "$SELFTESTS/helpers/control.sh"

require python3 xxd
testbed up
gateway_pid=$(testbed pid gateway)

new_key() {
	openssl req -x509 -noenc -newkey ed25519 -subj /CN=test \
		-keyout "$WORK/key.pem" -out "$WORK/cert.pem" 2>/dev/null
}

new_key
KEY=(-key "$WORK/key.pem" -cert "$WORK/cert.pem")

# Frames in hexadecimal: four bytes of length, then the message.
HELLO=000000020100
WELCOME=0000000101
ENGINE_GARBAGE=000000060003030a0b0c

# talk [OPTION...]: sends its input inside TLS, and prints the reply until the gateway hangs up.
talk() {
	local status=0
	client timeout 60 openssl s_client -quiet -connect 10.0.0.1:7443 "$@" 2>"$WORK/tls.log" || status=$?
	((status != 124))
}

say() {
	xxd -r -p <<<"$1" | talk "${KEY[@]}" | xxd -p -c 0
}

# counted COUNTER COMMAND...: the command makes that counter of the control channel go up.
counted() {
	local before
	before=$(counter "control.$1")
	"${@:2}"
	eventually counter_above "control.$1" "$before"
}

replies() {
	equals "$(say "$1")" "$2"
}

# in_session HEX: enrols the test's key, and sends these bytes once the gateway has welcomed it.
in_session() {
	local token
	token=$(testbed token)
	: >"$WORK/reply"
	# shellcheck disable=SC2094 # the left side waits for what the right side writes
	{
		xxd -r -p <<<"000000120101${token##*_}"
		eventually test -s "$WORK/reply"
		xxd -r -p <<<"$1"
	} | talk "${KEY[@]}" >"$WORK/reply"
	equals "$(head -c 5 "$WORK/reply" | xxd -p)" "$WELCOME"
}

deaf_agent() {
	client python3 "$SELFTESTS/helpers/deaf_agent.py" "$WORK/cert.pem" "$WORK/key.pem"
	logged gateway "not reading what is sent"
}

# Each failure doubles the wait, so even a slow machine soon comes back too early. Eight sessions
# are too few for the limit on starts.
failing_again_and_again() {
	new_key
	for _ in {1..8}; do
		in_session "$ENGINE_GARBAGE" || break
	done
}

not_tls() {
	client bash -c 'printf "GET / HTTP/1.0\r\n\r\n" >/dev/tcp/10.0.0.1/7443'
}

# Two records of a ClientHello that claims 64 KB.
endless_handshake() {
	{ printf '160301400001010000%032760d' 0 && printf '1603011000%08192d' 0; } | xxd -r -p |
		client bash -c 'cat >/dev/tcp/10.0.0.1/7443'
}

old_tls() {
	talk "${KEY[@]}" -tls1_2 </dev/null
	contains "$(<"$WORK/tls.log")" "alert protocol version"
}

no_key() {
	equals "$(xxd -r -p <<<"$HELLO" | talk)" ""
	contains "$(<"$WORK/tls.log")" "certificate required"
}

# shellcheck disable=SC2016 # the client's shell expands these
idle_crowd() {
	local crowd
	"$TESTBED" exec client -- bash -c \
		'for _ in {1..100}; do exec {fd}<>/dev/tcp/10.0.0.1/7443; done; exec sleep 120' &
	crowd=$!
	eventually counter_above control.dropped_crowded 67
	fails counter_above control.unauthenticated 32
	testbed restart agent
	eventually resolves_afresh
	eventually counter_is control.unauthenticated 0
	counter_above control.dropped_timeout 0
	kill "$crowd"
}

reaches() {
	testbed exec "$1" -- timeout 20 bash -c ": </dev/tcp/$2/7443"
}

only_from_the_lan() {
	reaches client 10.0.0.1
	reaches client fd00::1
	fails reaches server 192.0.2.1
	fails reaches server 2001:db8::1
	server ip route add 10.0.0.1 via 192.0.2.1
	fails reaches server 10.0.0.1
}

undisturbed() {
	equals "$(testbed pid gateway)" "$gateway_pid"
	resolves_afresh
	equals "$(testbed log agent | grep -c 'connected to the gateway')" 1
	eventually counter_is control.agents_connected 1
}

check "bytes that are not TLS" counted dropped_bad_tls not_tls
check "an oversized handshake" counted refused_malformed endless_handshake
check "TLS 1.2" counted dropped_bad_tls old_tls
check "a client without a key" counted dropped_bad_tls no_key
check "a key that is not enrolled" counted refused_not_enrolled replies $HELLO 000000020001
check "another protocol version is told both" counted refused_version replies 0000000363ffff 0000000400000163
check "a malformed hello" counted refused_malformed replies 000000020107 000000020006
check "an oversized hello" counted refused_malformed replies 00000401 000000020006
check "a message before the welcome" counted refused_malformed replies ${HELLO}00000003000300 000000020006
check "a malformed message in a session" counted refused_malformed in_session 00000003ffffff
check "an oversized message in a session" counted refused_malformed in_session ffffffff
check "a claim out of turn" counted refused_misbehaved in_session 000000050004010000
check "an agent that reads nothing" counted refused_misbehaved deaf_agent
check "garbage for the proof engine" counted refused_failed_check in_session $ENGINE_GARBAGE
check "a key that failed a check must wait" counted refused_too_soon failing_again_and_again
check "the gateway and the other agent's session are undisturbed" undisturbed
check "idle connections are bounded, time out, and keep no agent out" idle_crowd
check "the control channel is reachable from the LAN alone" only_from_the_lan
finish
