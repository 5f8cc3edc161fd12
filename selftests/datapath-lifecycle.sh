#!/bin/bash
# Enforcement through reloads, crashes, restarts and device changes, and its end at `detach`.
# shellcheck source=selftests/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=selftests/helpers/datapath.sh
source "$SELFTESTS/helpers/datapath.sh"

# will_not_start MESSAGE
will_not_start() {
	local output
	output=$(fails gateway timeout 60 "$VEILGATE" gateway --config "$TESTBED_DIR/gateway.toml" 2>&1)
	contains "$output" "$1"
}

# device_is_refused DEVICE MESSAGE
device_is_refused() {
	default_rules | configure "lan = [\"$1\"]"
	will_not_start "$2"
	nothing_is_left
}

nothing_is_left() {
	fails contains "$(gateway ls /sys/fs/bpf)" veilgate
	fails contains "$(gateway bpftool net)" veilgate
	fails contains "$(gateway ip link)" veilgate
	fails contains "$(gateway tc qdisc)" clsact
}

ingress_qdisc_is_refused() {
	gateway tc qdisc add dev br0 ingress
	device_is_refused br0 "has an ingress qdisc"
	gateway tc qdisc delete dev br0 ingress
}

taken_priority_is_refused() {
	gateway tc qdisc add dev br0 clsact
	gateway tc filter add dev br0 ingress pref 1 u32 match u32 0 0 classid 1:1
	will_not_start "has a TC filter at priority 1"
	fails contains "$(gateway bpftool net)" veilgate
	gateway tc qdisc delete dev br0 clsact
}

enforces() {
	expect open connect "${SERVER[4]}" "$POLICED"
	expect refused connect "${SERVER[4]}" "$REJECTED"
}

running_gateway_is_left_alone() {
	contains "$(fails gateway "$VEILGATE" detach 2>&1)" "a gateway is running"
	enforces
}

no_gap() {
	in_background knock client knock "${SERVER[4]}" "$REJECTED"
	for _ in 1 2 3; do
		reload
		testbed stop gateway KILL
		testbed start gateway
	done
	equals "$(outcome_of knock)" "0 echoed"
	equals "$(gateway tc filter show dev br0 ingress | grep -c veilgate_in)" 1
	equals "$(gateway ls /sys/fs/bpf | grep veilgate)" veilgate
}

knocking_can_succeed() {
	in_background knock client knock "${SERVER[4]}" "$FREE"
	expect echoed udp "${SERVER[4]}" "$FREE"
	[[ $(outcome_of knock) == [1-9]*" echoed" ]]
}

tracked_flow_outlives_its_rule() {
	in_background flow client hold "${SERVER[4]}" "$POLICED"
	default_rules | sed "s/$POLICED/7011/" | configure
	reload
	expect echoed echo "${SERVER[4]}" "$POLICED"
	equals "$(outcome_of flow)" reset
	default_rules | configure
	reload
}

new_rule_ends_open_connection() {
	in_background flow client hold "${SERVER[6]}" "$FREE"
	default_rules | sed "s/$REJECTED/$FREE/" | configure
	reload
	equals "$(outcome_of flow)" reset
	default_rules | configure
	reload
}

fails_closed() {
	local port version
	testbed stop gateway "$1"
	for version in 4 6; do
		port=$(fresh_port)
		expect timeout connect "${SERVER[$version]}" "$POLICED" --source-port "$port" --timeout 1
		never_arrived server "$port" "$POLICED"
		refusals_work "$version"
		expect echoed echo "${SERVER[$version]}" "$FREE"
		expect echoed echo "${GATEWAY[$version]}" "$POLICED"
	done
	testbed start gateway
}

stale_address_exempts_nothing() {
	gateway ip address add "${OTHER_SERVER[4]}" dev lo
	eventually expect echoed echo "${OTHER_SERVER[4]}" "$REJECTED"
	testbed stop gateway KILL
	gateway ip address delete "${OTHER_SERVER[4]}/32" dev lo
	expect refused echo "${OTHER_SERVER[4]}" "$REJECTED"
	testbed start gateway
}

restart_resets_policed_flows_only() {
	default_rules | sed "s/$POLICED/&, 7011/" | configure
	reload
	in_background policed client hold "${SERVER[4]}" "$POLICED"
	in_background free client hold "${SERVER[4]}" "$FREE"
	in_background inbound server hold "${CLIENT[4]}" "$FREE" --source-port 7011
	testbed stop gateway KILL
	testbed start gateway
	equals "$(outcome_of policed)" reset
	equals "$(outcome_of free)" echoed
	equals "$(outcome_of inbound)" echoed
}

flushed_filters_return() {
	gateway tc qdisc delete dev br0 clsact
	eventually expect refused connect "${SERVER[4]}" "$REJECTED"
	enforces
}

recreated_device_is_policed() {
	gateway ip -batch - <<-END
		link delete br0
		link add br0 up address $(mac_of br0) type bridge mcast_snooping 0
		link set lan0 master br0
		address add 10.0.0.1/24 dev br0
		address add fd00::1/64 dev br0 nodad
	END
	eventually expect refused connect "${SERVER[4]}" "$REJECTED"
	enforces
}

former_lan_is_let_go() {
	gateway ip link add spare up type bridge
	default_rules | configure 'lan = ["br0", "spare"]'
	testbed restart gateway
	contains "$(gateway tc filter show dev spare ingress)" veilgate_in
	default_rules | configure
	testbed restart gateway
	equals "$(gateway tc filter show dev spare ingress)" ""
}

is_unloaded() {
	fails gateway bpftool prog show id "$1"
}

detach_leaves_nothing() {
	local program
	program=$(gateway bpftool --json prog show pinned "$PINS"/veilgate_in | jq -e .id)
	testbed stop gateway
	equals "$(gateway "$VEILGATE" detach)" "detached from br0"
	nothing_is_left
	eventually is_unloaded "$program"
	expect echoed echo "${SERVER[4]}" "$POLICED"
	expect echoed echo "${SERVER[6]}" "$REJECTED"
	equals "$(gateway "$VEILGATE" detach)" "nothing was attached"
}

other_filters_are_respected() {
	testbed start gateway
	gateway tc filter add dev br0 ingress protocol ipv6 pref 5 u32 match u32 0 0 classid 1:1
	reload
	expect echoed echo "${SERVER[6]}" "$FREE"
	expect refused echo "${SERVER[6]}" "$REJECTED"
	testbed stop gateway
	gateway "$VEILGATE" detach
	contains "$(gateway tc filter show dev br0 ingress)" u32
	fails contains "$(gateway bpftool net)" veilgate
}

set_up
check "a bridge port is refused" device_is_refused lan0 '"lan0" is a port of "br0"'
check "so is a device that does not exist" device_is_refused eth7 eth7
check "or is not Ethernet" device_is_refused lo "not an Ethernet device"
check "or has a qdisc that cannot take an egress filter" ingress_qdisc_is_refused
check "or a filter that would run before ours" taken_priority_is_refused

default_rules | configure
testbed start gateway
check "detach refuses while the gateway runs" running_gateway_is_left_alone
check "a stream of probes gets through to an open port" knocking_can_succeed
check "none gets through to a rejected one during reloads and restarts" no_gap
check "a flow stays policed when its rule goes" tracked_flow_outlives_its_rule
check "a new reject rule ends an open connection" new_rule_ends_open_connection
check "with the daemon killed, only in-scope traffic stops" fails_closed KILL
check "and the same once it has been stopped" fails_closed TERM
check "an address that the gateway lost meanwhile is not exempt" stale_address_exempts_nothing
check "a restart resets policed flows and no others" restart_resets_policed_flows_only
check "flushed filters are put back" flushed_filters_return
check "a LAN device that is made anew is policed" recreated_device_is_policed
check "a device that leaves the configuration is let go" former_lan_is_let_go
check "detach leaves nothing, and all traffic flows" detach_leaves_nothing
check "the administrator's filters stay" other_filters_are_respected
finish
