#!/bin/bash
# Tokens, the pinned gateway key, and what each side keeps on disk.
# shellcheck source=selftests/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=selftests/helpers/control.sh
source "$SELFTESTS/helpers/control.sh"

require timeout
testbed up --no-daemons
early_token=$(testbed token)
testbed start gateway

# run_agent NAME [TOKEN]: in place of the one that is running.
run_agent() {
	new_agent_config "$@"
	testbed restart agent "$WORK/$1.toml"
}

is_refused() {
	new_agent_config "$@"
	testbed stop agent
	exits_saying "the token is wrong, used up or expired" client agent --config "$WORK/$1.toml"
}

token_from_before_the_start() {
	run_agent first "$early_token"
	eventually resolves_afresh
	counter_is control.enrolments 1
}

own_key_from_then_on() {
	run_agent first "$early_token"
	eventually resolves_afresh
	run_agent first
	eventually resolves_afresh
	sed -i "/^\[agent\]/a token_file = \"$WORK/deleted\"" "$WORK/first.toml"
	testbed restart agent "$WORK/first.toml"
	eventually resolves_afresh
	counter_is control.enrolments 1
}

wrong_secret() {
	local token
	token=$(testbed token)
	is_refused wrong "${token%_*}_$(openssl rand -hex 16)"
}

expired_token() {
	local token
	token=$(testbed token)
	sed -i 's/^expires = .*/expires = 1/' "$TESTBED_DIR/gateway-state/enrolment.toml"
	is_refused late "$token"
}

several_uses() {
	local token name
	token=$(testbed token --uses 2)
	for name in one two; do
		run_agent "$name" "$token"
		eventually resolves_afresh
	done
	is_refused three "$token"
}

unusable_configuration() {
	new_agent_config none
	exits_saying "holds no enrolment" client agent --config "$WORK/none.toml"
	new_agent_config cut "${early_token:0:40}"
	exits_saying "not an enrolment token" client agent --config "$WORK/cut.toml"
}

# The secret is good at this gateway, so an agent that sent it would be enrolled.
other_gateway_key() {
	local token enrolments
	token=$(testbed token)
	enrolments=$(counter control.enrolments)
	run_agent pinned "vg1_$(openssl rand -hex 32)_${token##*_}"
	eventually logged agent "its key is not the one that the enrolment token named"
	eventually counter_above control.dropped_bad_tls 1
	counter_is control.enrolments "$enrolments"
	run_agent pinned "$token"
	eventually resolves_afresh
}

struck_off_key() {
	sed -i '/^\[agents\./,$d' "$TESTBED_DIR/gateway-state/enrolment.toml"
	run_agent first "$early_token"
	eventually logged agent "this agent is not enrolled"
	contains "$(ask struck-off.test)" "status: SERVFAIL"
	resolver_never_saw struck-off.test
	run_agent first "$(testbed token)"
	eventually resolves_afresh
}

shared_key() {
	local twin
	printf 'listen = "127.0.0.1:5353"\n' | cat "$WORK/first.toml" - >"$WORK/twin.toml"
	"$TESTBED" exec client -- "$VEILGATE" agent --config "$WORK/twin.toml" &>"$WORK/twin.log" &
	twin=$!
	eventually logged agent "another connection with this agent's key took over"
	kill "$twin"
	eventually resolves_afresh
	eventually counter_is control.agents_connected 1
}

nothing_secret_lies_about() {
	local directories=("$TESTBED_DIR/gateway-state" "$WORK/first")
	equals "$(find "${directories[@]}" -printf '%m\n' | sort | xargs)" "600 600 600 600 700 700"
	fails grep -r "${early_token##*_}" "${directories[@]}" "$TESTBED_DIR"/{gateway,agent}.log
}

check "a token made before the gateway started enrols an agent" token_from_before_the_start
check "the agent then needs only its own key" own_key_from_then_on
check "a used token is refused" is_refused second "$early_token"
check "a wrong secret is refused" wrong_secret
check "an expired token is refused" expired_token
check "a token for two agents enrols two" several_uses
check "an agent with no token, or half of one, says so" unusable_configuration
check "a gateway with another key is not shown the secret" other_gateway_key
check "a key that is not enrolled gets nothing through until it enrols" struck_off_key
check "a key has one session at a time" shared_key
check "state is private, and no file or log holds the token" nothing_secret_lies_about
finish
