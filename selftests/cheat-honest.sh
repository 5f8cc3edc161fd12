#!/bin/bash
# Honest openings, through the gateway, of the handshakes that OpenSSL and GnuTLS servers make.
#
# The client reports what kind of handshake it had. The server's close_notify, in answer to the
# client's, shows that every record before it arrived and was decrypted.
# shellcheck source=selftests/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=selftests/helpers/cheat.sh
source "$SELFTESTS/helpers/cheat.sh"
require "$CHEAT" gnutls-serv
start_gateway_alone
# gnutls-serv cannot listen on one address alone.
testbed stop unbound

certificate=$TESTBED_DIR/server.pem
key=$TESTBED_DIR/server.key
cat "$certificate" "$key" >"$WORK/client.pem"
# s_server ends its connection when its input ends.
mkfifo "$WORK/input"

is_listening() {
	[[ $(server ss -Htln sport = :853) ]]
}

# serve openssl|gnutls [OPTION...]: runs a server until the current check ends.
serve() {
	case $1 in
	openssl) set -- openssl s_server -accept 853 -cert "$certificate" -key "$key" "${@:2}" ;;
	gnutls) set -- gnutls-serv --echo --port 853 --x509certfile "$certificate" --x509keyfile "$key" "${@:2}" ;;
	esac
	"$TESTBED" exec server -- "$@" <>"$WORK/input" &
	# shellcheck disable=SC2064 # this server's id, not a later job's
	trap "kill $!; wait $! || true" EXIT
	eventually is_listening
}

# opens EXPECTED TRICK [OPTION...]: EXPECTED is a pattern for the client's report of the handshake.
opens() {
	local report verified
	verified=$(counter prove.records_verified)
	report=$(cheat "$2" allowed.test --no-reply "${@:3}")
	echo "$report"
	contains "$report" "outcome: delivered"
	grep -qE "^handshake: .*$1" <<<"$report"
	(($(counter prove.records_verified) >= verified + 2))
}

suites=(TLS_AES_128_GCM_SHA256 TLS_AES_256_GCM_SHA384 TLS_CHACHA20_POLY1305_SHA256)

# with_every_suite TRICK SERVER
with_every_suite() {
	local suite
	serve "$2"
	for suite in "${suites[@]}"; do
		opens "$suite retried=false" "$1" --suites "$suite"
	done
}

retry() {
	serve "$@"
	opens "retried=true" plain --groups P-384:X25519
}

resumption() {
	serve "$1"
	opens "resumed=true" resume
}

client_certificate() {
	serve "$@"
	opens "client_records=3" plain --certificate "$WORK/client.pem"
}

padded_flight() {
	serve openssl -record_padding 1024
	opens "server_records=4 server_bytes=4[0-9]{3} " plain
}

# OpenSSL splits when it is told to, and GnuTLS when the client asks.
split_flight() {
	serve "$@"
	opens "server_records=([5-9]|[1-9][0-9]) " plain --record-size-limit 64
}

for library in openssl gnutls; do
	check "$library: every suite" with_every_suite plain "$library"
	check "$library: KeyUpdate under every suite" with_every_suite key-update "$library"
	check "$library: resumption" resumption "$library"
done
check "openssl: HelloRetryRequest" retry openssl -groups X25519
check "gnutls: HelloRetryRequest" retry gnutls --priority NORMAL:-GROUP-ALL:+GROUP-X25519
check "openssl: client certificate" client_certificate openssl -Verify 1 -CAfile "$TESTBED_DIR/ca.pem"
check "gnutls: client certificate" client_certificate gnutls --require-client-cert --x509cafile "$TESTBED_DIR/ca.pem"
check "openssl: padded flight" padded_flight
check "openssl: split flight" split_flight openssl -max_send_frag 512 -cert_chain "$TESTBED_DIR/ca.pem"
check "gnutls: split flight" split_flight gnutls --priority NORMAL:%ALLOW_SMALL_RECORDS --disable-client-cert
check "no check failed" counter_is prove.checks_failed 0

finish
