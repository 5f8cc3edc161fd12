#!/bin/bash
# The XDP program, generic on the bridge and native on a veth.
# shellcheck source=selftests/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=selftests/helpers/datapath.sh
source "$SELFTESTS/helpers/datapath.sh"

# restart_with DEVICE SETTING
restart_with() {
	default_rules | configure "lan = [\"$1\"]" "xdp = \"$2\""
	testbed restart gateway
}

mode_is() {
	equals "$(gateway bpftool --json net show dev "$1" | jq -r '.[0].xdp[0].mode // "none"')" "$2"
}

refuses_early() {
	local before
	before=$(kernel_counter refused)
	counts refused_in_xdp expect refused connect "${SERVER[$1]}" "$REJECTED"
	counts refused_in_xdp expect refused udp "${SERVER[$1]}" "$POLICED" --size 1200
	equals "$(kernel_counter refused)" "$before"
	# An answer that is longer than its cause may be left to TC.
	refusals_work "$1"
}

leaves_the_rest_to_tc() {
	counts parked expect open connect "${SERVER[$1]}" "$POLICED"
	expect echoed echo "${SERVER[$1]}" "$FREE"
	expect echoed echo "${GATEWAY[$1]}" "$REJECTED"
}

# stops COUNTER SHAPE
stops() {
	local port
	port=$(fresh_port)
	counts "$1" send_frame "$2" "${CLIENT[4]}" "$port" "${SERVER[4]}" "$REJECTED"
	never_arrived server "$port" "$REJECTED"
}

refuses_without_daemon() {
	testbed stop gateway KILL
	refuses_early 4
	testbed start gateway
	mode_is lan0 driver
}

off_removes_it() {
	restart_with lan0 off
	mode_is lan0 none
	counts refused refusals_work 4
}

detach_removes_it() {
	restart_with lan0 on
	testbed stop gateway
	gateway "$VEILGATE" detach
	mode_is lan0 none
	expect echoed echo "${SERVER[4]}" "$REJECTED"
}

set_up
restart_with br0 on
check "on a bridge, XDP is generic" mode_is br0 generic
for version in 4 6; do
	check "IPv$version: generic XDP refuses" refuses_early $version
	check "IPv$version: and leaves the rest to TC" leaves_the_rest_to_tc $version
done

testbed stop gateway
gateway ip -batch - <<-END
	link delete br0
	address add 10.0.0.1/24 dev lan0
	address add fd00::1/64 dev lan0 nodad
END
LAN=lan0
client ip neighbour flush all
# A veth takes frames from its peer's XDP program only while it has GRO on.
client ethtool -K eth0 gro on
restart_with lan0 auto
check "on a veth, XDP is off by default" mode_is lan0 none
restart_with lan0 on
check "and native on request" mode_is lan0 driver
for version in 4 6; do
	check "IPv$version: native XDP refuses" refuses_early $version
	check "IPv$version: and leaves the rest to TC" leaves_the_rest_to_tc $version
done
check "fragments are dropped" stops dropped_fragment fragments
check "a tagged frame is refused by TC" stops refused priority_tag
check "XDP refuses with the daemon dead" refuses_without_daemon
check "a restart with XDP off removes it" off_removes_it
check "so does detach" detach_removes_it
finish
