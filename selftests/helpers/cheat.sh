# shellcheck shell=bash
# What the tests that run veilgate-cheat share.

CHEAT=$BINARIES/veilgate-cheat

# Brings up a testbed with a gateway and no agent.
start_gateway_alone() {
	testbed up --no-daemons
	testbed start gateway
	TOKEN=$(testbed token --uses 200)
}

# cheat TRICK NAME [OPTION...]: prints the client's report, whose last line is the outcome.
cheat() {
	client "$CHEAT" --token "$TOKEN" "$@" || (($? == 1))
}

counter_is() {
	equals "$(counter "$1")" "$2"
}
