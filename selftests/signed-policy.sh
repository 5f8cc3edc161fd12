#!/bin/bash
# An agent with a publisher's key takes only the lists that the publisher has signed.
# shellcheck source=selftests/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=selftests/helpers/stub.sh
source "$SELFTESTS/helpers/stub.sh"
require sed

# sign KEY
sign() {
	"$VEILGATE" sign --key "$WORK/$1.pem" --config "$TESTBED_DIR/gateway.toml" >"$TESTBED_DIR/lists.sig"
}

unsigned() {
	eventually agent_logged "it is not signed"
	replies_with unsigned.test "status: SERVFAIL" "EDE: 14"
	resolver_never_saw unsigned.test
}

signed() {
	sign publisher
	sed -i '/^blocklists/a signature = "lists.sig"' "$TESTBED_DIR/gateway.toml"
	gateway veilgate reload
	eventually resolves cached.test
	is_blocked blocked.test
}

changed_since_signing() {
	echo cached.test >"$TESTBED_DIR/blocklist.txt"
	fails gateway veilgate reload 2>"$WORK/refusal"
	grep "lists have changed since" "$WORK/refusal"
	resolves still-running.test
}

signed_by_another() {
	sign stranger
	gateway veilgate reload
	eventually agent_logged "which is not \`publisher_key\`"
	is_blocked blocked.test
	resolves cached.test
}

signed_again() {
	sign publisher
	gateway veilgate reload
	eventually is_blocked cached.test
	resolves blocked.test
}

testbed up
for key in publisher stranger; do
	openssl genpkey -algorithm ed25519 -out "$WORK/$key.pem"
done
openssl pkey -in "$WORK/publisher.pem" -pubout -out "$WORK/publisher.pub.pem"
sed -i "/^\[agent\]/a publisher_key = \"$WORK/publisher.pub.pem\"" "$TESTBED_DIR/agent.toml"
testbed restart agent

check "an unsigned policy is refused" unsigned
check "a signed policy is taken" signed
check "the gateway refuses lists that have changed since signing" changed_since_signing
check "another key's policy is refused, and the last good one is kept" signed_by_another
check "the publisher can sign new lists" signed_again
finish
