#!/bin/bash
# Unusual and forged packets. The server's own firewall tells what reached it.
#
# The server's host has a second link, eth1, which makes it a host on a second LAN too.
# shellcheck source=selftests/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=selftests/helpers/datapath.sh
source "$SELFTESTS/helpers/datapath.sh"

NEIGHBOUR=10.0.1.2

add_second_lan() {
	gateway ip link add lan1 up type veth peer name eth1 netns "$(testbed pid unbound)"
	gateway ip address add 10.0.1.1/24 dev lan1
	server ip -batch - <<-END
		link set eth1 up
		address add $NEIGHBOUR/24 dev eth1
		rule add from $NEIGHBOUR table 1
		route add default via 10.0.1.1 table 1
	END
}

# reaches SHAPE VERSION PORT [OPTION...]
reaches() {
	local port
	port=$(fresh_port)
	send_frame "$1" "${CLIENT[$2]}" "$port" "${SERVER[$2]}" "${@:3}"
	eventually arrived server "$port" "$3"
}

# is_stopped COUNTER SHAPE VERSION PORT [OPTION...]
is_stopped() {
	local port
	port=$(fresh_port)
	counts "$1" send_frame "$2" "${CLIENT[$3]}" "$port" "${SERVER[$3]}" "${@:4}"
	never_arrived server "$port" "$4"
}

# dropped_in_scope COUNTER SHAPE VERSION
dropped_in_scope() {
	is_stopped "$@" "$POLICED"
	is_stopped "$@" "$REJECTED"
	reaches "$2" "$3" "$FREE"
}

# treated_as_usual SHAPE VERSION
treated_as_usual() {
	counts parked reaches "$@" "$POLICED"
	is_stopped refused "$@" "$REJECTED"
	reaches "$@" "$FREE"
}

source_route_through_gateway() {
	counts dropped_ip_options send_frame source_route "${CLIENT[$1]}" "$(fresh_port)" "${GATEWAY[$1]}" "$POLICED"
}

bad_checksum_is_not_repaired() {
	local port before
	port=$(fresh_port)
	before=$(counter datapath.dropped_bad_checksum)
	send_frame "$1" "${CLIENT[$2]}" "$port" "${SERVER[$2]}" "$POLICED"
	eventually bad_checksums_are $((before + 1))
	never_arrived server "$port" "$POLICED"
}

bad_checksums_are() {
	equals "$(counter datapath.dropped_bad_checksum)" "$1"
}

multipath_is_stripped() {
	server nft -f - <<-END
		insert rule inet watch arriving tcp dport $POLICED tcp option 30 exists drop
		insert rule inet watch arriving tcp dport $POLICED tcp option maxseg size != 1280 drop
		insert rule inet watch arriving tcp dport $FREE tcp option 30 missing drop
	END
	reaches multipath 4 "$POLICED"
	reaches multipath 4 "$FREE"
}

without_extra_rules() {
	server nft -a list chain inet watch arriving | awk '/ drop / { print "delete rule inet watch arriving handle", $NF }' |
		server nft -f -
}

other_vlan_is_not_routed() {
	local port
	port=$(fresh_port)
	send_frame vlan_10 "${CLIENT[4]}" "$port" "${SERVER[4]}" "$POLICED"
	never_arrived server "$port" "$POLICED"
}

oversized_gso() {
	client ip link set eth0 gso_max_size 100000
	is_stopped dropped_oversized oversized 6 "$POLICED" --flags A
}

full_ring_releases_nothing() {
	local pid
	pid=$(testbed pid gateway)
	kill -STOP "$pid"
	trap 'kill -CONT "$(testbed pid gateway)"' EXIT
	is_stopped dropped_ring_full gso 4 "$POLICED" --flags A --repeat 200
	kill -CONT "$pid"
	eventually expect open connect "${SERVER[4]}" "$POLICED"
}

unknown_flow_is_reset() {
	local port
	port=$(fresh_port)
	counts released send_frame plain "${CLIENT[$1]}" "$port" "${SERVER[$1]}" "$POLICED" --flags A
	eventually arrived client "$POLICED" "$port"
}

from_second_lan() {
	server python3 "$SELFTESTS/helpers/frames.py" --device eth1 --to-mac "$(mac_of lan1)" "$@"
}

# forgery_is_dropped SENDER VERSION DESTINATION
forgery_is_dropped() {
	local port before
	port=$(fresh_port)
	before=$(kernel_counter dropped_not_from_wan)
	in_background flow client hold "${SERVER[$2]}" "$POLICED" --source-port "$port"
	"$1" plain "${SERVER[$2]}" "$POLICED" "$3" "$port" --flags A
	eventually counter_exceeds dropped_not_from_wan "$before"
	outcome_of flow
	fails client nft get element inet watch crafted "{ $port }"
}

forgery_passes_out_of_scope() {
	local port
	port=$(fresh_port)
	send_frame plain "${SERVER[4]}" "$FREE" "${CLIENT[4]}" "$port" --flags A
	eventually client nft get element inet watch crafted "{ $port }"
}

# forged_syn_exempts_nothing VERSION SHAPE COUNTER
forged_syn_exempts_nothing() {
	local port
	port=$(fresh_port)
	counts "$3" send_frame "$2" "${SERVER[$1]}" "$REJECTED" "${CLIENT[$1]}" "$port"
	counts refused send_frame plain "${CLIENT[$1]}" "$port" "${SERVER[$1]}" "$REJECTED" --flags A
	never_arrived server "$port" "$REJECTED"
}

between_lans() {
	expect refused connect "$NEIGHBOUR" "$POLICED"
	expect refused connect "$NEIGHBOUR" "$REJECTED"
	expect echoed echo "$NEIGHBOUR" "$FREE"
	equals "$(probe server echo "${CLIENT[4]}" "$FREE" --source "$NEIGHBOUR" --source-port 7011)" echoed
}

set_up
add_second_lan
# Every crafted segment has the same sequence number.
client nft -f - <<-END
	add set inet watch crafted { typeof tcp dport; flags dynamic; size 65535; }
	add rule inet watch arriving tcp sequence 1000 add @crafted { tcp dport }
END
for end in client:eth0 gateway:lan0 gateway:br0 gateway:wan0 server:eth0; do
	"${end%:*}" ip link set "${end#*:}" mtu 9000
done
# The kernel's own defences, and NAT's avoidance of clashes, must not do the datapath's work.
gateway sysctl -qw net.ipv4.conf.{all,br0,lan1}.{rp_filter,send_redirects}=0 \
	net.ipv4.conf.{all,br0}.accept_source_route=1 net.netfilter.nf_conntrack_tcp_be_liberal=1
gateway nft -f - <<-END
	table inet untracked {
		chain arriving {
			type filter hook prerouting priority raw
			iifname != wan0 tcp sport { $POLICED, $FREE } fib daddr type != local notrack
		}
	}
END
default_rules | sed 's/\[7001\]/[7001, 7011]/' | configure 'lan = ["br0", "lan1"]' 'workers = 2'
testbed start gateway

for version in 4 6; do
	ip=IPv$version
	check "$ip: a plain segment" treated_as_usual plain $version
	check "$ip: link padding is not data" treated_as_usual padded $version
	check "$ip: a priority tag changes nothing" treated_as_usual priority_tag $version
	check "$ip: nor do headers outside the linear part" treated_as_usual nonlinear $version
	check "$ip: fragments are dropped in scope" dropped_in_scope dropped_fragment fragments $version
	check "$ip: so are options" dropped_in_scope dropped_ip_options ip_options $version
	check "$ip: a source route through the gateway is dropped" source_route_through_gateway $version
	for shape in tiny_fragments stacked_tags truncated; do
		check "$ip: dropped as malformed: ${shape//_/ }" is_stopped dropped_malformed $shape $version $POLICED
	done
	check "$ip: a bad TCP checksum is not repaired" bad_checksum_is_not_repaired bad_checksum $version
	check "$ip: a packet of an unknown flow is reset" unknown_flow_is_reset $version
	check "$ip: a client cannot speak for the server" forgery_is_dropped send_frame $version "${CLIENT[$version]}"
	check "$ip: nor open a connection in its name" forged_syn_exempts_nothing $version plain dropped_not_from_wan
	check "$ip: even in fragments" forged_syn_exempts_nothing $version fragments dropped_fragment
done
check "or in fragments that lose their source" forged_syn_exempts_nothing 6 uneven_fragments dropped_fragment
check "nor speak for it through the NAT address" forgery_is_dropped send_frame 4 192.0.2.1
check "nor can a host on another LAN" forgery_is_dropped from_second_lan 4 "${CLIENT[4]}"
check "the same forgery does arrive when out of scope" forgery_passes_out_of_scope
check "a policed server on another LAN is refused" between_lans
check "a bad IP checksum is not repaired" bad_checksum_is_not_repaired bad_ip_checksum 4
for shape in ports_in_second_fragment endless_headers; do
	check "IPv6: dropped as malformed: ${shape//_/ }" is_stopped dropped_malformed $shape 6 $POLICED
done
check "Multipath TCP is stripped from a policed SYN" multipath_is_stripped
without_extra_rules
check "a GSO packet of over 64 KB is dropped" oversized_gso
check "a full ring releases nothing, and recovers" full_ring_releases_nothing
check "a frame for another VLAN is not routed" other_vlan_is_not_routed

if gateway ip link add link br0 name br0.10 up type vlan id 10 2>/dev/null; then
	gateway ip address add 10.0.10.1/24 dev br0.10
	default_rules | configure 'lan = ["br0", "br0.10"]'
	testbed restart gateway
	check "a VLAN device is policed" treated_as_usual vlan_10 4
else
	echo "# this kernel has no 802.1Q devices"
fi
finish
