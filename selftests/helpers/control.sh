# shellcheck shell=bash
# What the control channel's tests share. Source it after lib.sh.

# counter_is PATH VALUE and counter_above PATH NUMBER read it anew on each call, for `eventually`.
counter_is() {
	equals "$(counter "$1")" "$2"
}

counter_above() {
	(($(counter "$1") > $2))
}

# logged SERVICE TEXT
logged() {
	contains "$(testbed log "$1")" "$2"
}

# resolves_afresh: a name that no cache holds gets through the gateway.
resolves_afresh() {
	resolves "n$(date +%s%N).test"
}

# new_agent_config NAME [TOKEN]: writes $WORK/NAME.toml, for an agent with a state directory of its own.
new_agent_config() {
	sed -e "s|^state_dir = .*|state_dir = \"$WORK/$1\"|" \
		-e "s|^token_file = .*|${2:+token = \"$2\"}|" "$TESTBED_DIR/agent.toml" >"$WORK/$1.toml"
}

# exits_saying TEXT HOST ARGUMENT...: veilgate ends by itself with status 1, and says why.
exits_saying() {
	local output status=0
	output=$(testbed exec "$2" -- timeout 60 "$VEILGATE" "${@:3}" 2>&1) || status=$?
	contains "$output" "$1"
	equals "$status" 1
}
