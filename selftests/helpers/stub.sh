# shellcheck shell=bash
# What the stub's selftests share. Source it after lib.sh.

# The tests read the agent's notes on each connection.
export VEILGATE_LOG=info,veilgate_agent::upstream=debug

# start_agent [LINE...]: a new agent with an empty log.
start_agent() {
	testbed stop agent
	: >"$TESTBED_DIR/agent.log"
	testbed start agent "$(agent_config "$@")"
}

# start_unbound [OPTION...]
start_unbound() {
	printf '%s\n' "$@" >"$WORK/unbound.conf"
	testbed restart unbound "$WORK/unbound.conf"
}

# Options that make unbound wait in vain for anything under slow.test.
# shellcheck disable=SC2034
SLOW_ZONE=(
	'local-zone: "slow.test." transparent'
	'forward-zone:' 'name: "slow.test."' 'forward-addr: 192.0.2.80@5353'
)

silence_the_slow_zone() {
	server nft 'table inet slow { chain in { type filter hook input priority 0; udp dport 5353 drop; }; }'
}

agent_logged() {
	grep -qF -- "$1" "$TESTBED_DIR/agent.log"
}

connections_opened() {
	grep -c "connected with" "$TESTBED_DIR/agent.log" || true
}

# times_asked NAME: how many queries for exactly NAME unbound has logged.
times_asked() {
	grep -cF -- " $1. " "$TESTBED_DIR/unbound.log" || true
}

# replies_with NAME PART... [-- KDIG_ARGUMENT...]
replies_with() {
	local name=$1 parts=() part reply
	shift
	while (($#)) && [[ $1 != -- ]]; do
		parts+=("$1")
		shift
	done
	reply=$(ask "$name" "${@:2}")
	for part in "${parts[@]}"; do
		contains "$reply" "$part" || return 1
	done
}

raw_client() {
	client python3 "$SELFTESTS/helpers/stub_client.py" "$@"
}
