#!/bin/bash
# The agent's connection to its resolvers: what it sends, whom it trusts and how it recovers.
# shellcheck source=selftests/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=selftests/helpers/stub.sh
source "$SELFTESTS/helpers/stub.sh"
require stdbuf

# resolvers ADDRESS[/NAME]...: prints the configuration line.
resolvers() {
	local resolver name list=
	for resolver; do
		name=resolver.test
		[[ $resolver != */* ]] || name=${resolver#*/}
		list+="{ address = \"${resolver%/*}\", name = \"$name\" },"
	done
	echo "resolvers = [$list]"
}

# refused_certificate NAME [LINE...]
refused_certificate() {
	start_agent "${@:2}"
	eventually replies_with "$1" "status: SERVFAIL" "certificate was refused"
	agent_logged "certificate refused"
	resolver_never_saw "$1"
}

unknown_authority() {
	openssl req -x509 -noenc -newkey ed25519 -subj /CN=other -keyout /dev/null -out "$WORK/other.pem"
	refused_certificate untrusted.test 'ca_file = "other.pem"'
}

pinned_certificate() {
	{ printf '\xef\xbb\xbf' && sed 's/$/\r/' "$TESTBED_DIR/server.pem"; } >"$WORK/pinned.pem"
	start_agent 'ca_file = "pinned.pem"'
	eventually resolves pinned.test
}

address_as_name() {
	refused_certificate wrong-address.test "$(resolvers 192.0.2.53/192.0.2.54)"
	start_agent "$(resolvers 2001:db8::53/2001:db8::53)"
	eventually resolves by-address.test
}

# uses_suite SUITE [LINE...]
uses_suite() {
	start_agent "${@:2}"
	eventually resolves suite.test
	agent_logged "connected with $1"
}

suite_fallback() {
	start_unbound 'tls-ciphersuites: "TLS_AES_256_GCM_SHA384"'
	uses_suite TLS_AES_256_GCM_SHA384
	fails grep "WARN.*handshake failure" "$TESTBED_DIR/agent.log"
	start_agent 'suites = ["TLS_AES_128_GCM_SHA256"]'
	eventually replies_with no-common-suite.test "status: SERVFAIL" "EDE: 23"
}

resolver_restarts() {
	start_unbound
	start_agent
	eventually resolves before-the-restart.test
	testbed stop unbound KILL
	start_unbound
	resolves after-the-restart.test
}

is_in_flight() {
	[[ $(server ss -Htn state established sport = :853 | awk '{ print $1 }') -gt 0 ]]
}

# The resolver dies with the query unread in its socket. Its twin has the answer.
closed_under_a_query() {
	start_twin
	start_agent "$(resolvers 192.0.2.53 192.0.2.80)"
	eventually resolves before-the-crash.test
	kill -STOP "$(testbed pid unbound)"
	resolves during-the-crash.test &
	local asking=$!
	eventually is_in_flight
	testbed stop unbound KILL
	wait "$asking"
	grep -F during-the-crash.test "$WORK/twin.log"
	start_unbound
}

# Another unbound on 192.0.2.80, until the end of the check.
start_twin() {
	sed '/interface:/d; /include:/d' "$TESTBED_DIR/unbound.conf" >"$WORK/twin.conf"
	echo "  interface: 192.0.2.80@853" >>"$WORK/twin.conf"
	serve unbound -dd -c "$WORK/twin.conf" >"$WORK/twin.log" 2>&1
}

# serve COMMAND...: runs a server for 192.0.2.80:853 until the end of the check.
serve() {
	"$TESTBED" exec server -- "$@" <&0 &
	served=$!
	trap 'kill "$served"; wait "$served" || true' EXIT
	eventually is_served
}

is_served() {
	[[ $(server ss -Htln src 192.0.2.80:853) ]]
}

fail_over() {
	start_agent "$(resolvers 192.0.2.80 192.0.2.53/wrong.test 2001:db8::53)" "keepalive_seconds = 0"
	eventually resolves third-choice.test
	eventually agent_logged "closing the connection"
	# The two that failed are not tried again for the next connection.
	resolves still-third-choice.test
	equals "$(grep -c "DEBUG.*192.0.2.80" "$TESTBED_DIR/agent.log")" 1
}

resolver_goes_silent() {
	start_twin
	start_agent "$(resolvers 192.0.2.80 192.0.2.53)"
	eventually resolves before-the-silence.test
	kill -STOP "$served"
	eventually resolves after-the-silence.test
	kill -CONT "$served"
	agent_logged "did not answer in time"
	resolver_saw after-the-silence.test
}

# start_s_server [OPTION...]: what it receives goes to $WORK/received, and descriptor 3 is its
# console. It answers no query.
start_s_server() {
	# An earlier agent would reconnect, and its connection would pass for the next one's.
	testbed stop agent
	rm -f "$WORK/console"
	mkfifo "$WORK/console"
	exec 3<>"$WORK/console"
	serve stdbuf -o0 openssl s_server -accept 192.0.2.80:853 -cert "$TESTBED_DIR/server.pem" \
		-key "$TESTBED_DIR/server.key" "$@" <&3 >"$WORK/received" 2>&1
}

s_server_got() {
	grep -qaF -- "$1" "$WORK/received"
}

hex() {
	od -An -v -tx1 | tr -d ' \n'
}

what_is_sent() {
	start_s_server
	start_agent "$(resolvers 192.0.2.80)"
	eventually s_server_got "CIPHER is"
	ask ab.test +cookie +subnet=198.51.100.0/24 +nsid +bufsize=4000 +ednsopt=65001:dead >/dev/null &
	eventually s_server_got test
	# Length 128, the first ID, RD and AD, the question, and an OPT with keepalive and padding alone.
	local header=0080000101200001000000000001 question=02616204746573740000010001
	local opt=00002904d000000000005c000b0000000c0054
	contains "$(hex <"$WORK/received")" "$header$question$opt$(head -c 84 /dev/zero | hex)"
}

key_update() {
	start_s_server -msg
	start_agent "$(resolvers 192.0.2.80)"
	eventually s_server_got "CIPHER is"
	echo K >&3
	eventually s_server_got KeyUpdate
	ask after-the-update.test >/dev/null &
	eventually s_server_got after-the-update
	grep -a "^<<<.*KeyUpdate" "$WORK/received"
}

# The agent's first key share is not for this group.
# The first key share follows the system's openssl.cnf, where P-384 may come first.
hello_retry() {
	start_s_server -msg -groups P-521
	start_agent "$(resolvers 192.0.2.80)"
	eventually s_server_got "CIPHER is"
	equals "$(grep -ac "^<<<.*ClientHello" "$WORK/received")" 2
	ask after-the-retry.test >/dev/null &
	eventually s_server_got after-the-retry
}

resumption() {
	start_unbound
	start_agent "keepalive_seconds = 0"
	eventually resolves full-handshake.test
	eventually agent_logged "closing the connection"
	local openings
	openings=$(counter prove.openings_verified)
	resolves resumed-handshake.test
	contains "$(grep "connected with" "$TESTBED_DIR/agent.log" | tail -n 1)" resumed
	(($(counter prove.openings_verified) > openings))
}

clean_close() {
	start_s_server -msg
	start_agent "$(resolvers 192.0.2.80)" "keepalive_seconds = 5"
	eventually grep -a "^<<<.*close_notify" "$WORK/received"
}

no_older_tls() {
	start_s_server -tls1_2
	start_agent "$(resolvers 192.0.2.80)"
	eventually replies_with old-protocol.test "status: SERVFAIL" "EDE: 23"
	s_server_got "unsupported protocol"
	fails s_server_got old-protocol
}

testbed up
check "a certificate for another name is refused" \
	refused_certificate wrong-name.test "$(resolvers 192.0.2.53/other.test)"
check "a certificate from an unknown authority is refused" unknown_authority
check "ca_file may hold the resolver's own certificate, with a BOM and CRLF" pinned_certificate
check "a resolver can be named by its address, over IPv6" address_as_name
check "TLS 1.2 is refused" no_older_tls
check "the default suite is AES-128-GCM" uses_suite TLS_AES_128_GCM_SHA256
check "suites overrides it" \
	uses_suite TLS_CHACHA20_POLY1305_SHA256 'suites = ["TLS_CHACHA20_POLY1305_SHA256"]'
check "a resolver that refuses the default is offered the rest, unless suites is set" suite_fallback
check "a resolver's restart goes unnoticed" resolver_restarts
check "a query is sent again when the connection closes under it" closed_under_a_query
check "resolvers that fail are passed over" fail_over
check "a resolver that goes silent is replaced" resolver_goes_silent
check "a query is padded and carries none of the client's options" what_is_sent
check "a requested KeyUpdate is proved, and so is the next query" key_update
check "a connection with a HelloRetryRequest is proved" hello_retry
check "a resumed connection is proved" resumption
check "an idle connection ends with a proved close_notify" clean_close
finish
