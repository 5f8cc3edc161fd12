#!/bin/bash
# Which traffic the rules reach, and what the kernel does with it.
# shellcheck source=selftests/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=selftests/helpers/datapath.sh
source "$SELFTESTS/helpers/datapath.sh"

out_of_scope_stays_in_kernel() {
	local before
	before=$(kernel_counter parked)
	expect echoed echo "${SERVER[$1]}" "$FREE"
	expect echoed udp "${SERVER[$1]}" "$FREE" --size 3000
	equals "$(kernel_counter parked)" "$before"
}

policed_flow_is_tracked() {
	local port
	port=$(fresh_port)
	in_background flow client hold "${SERVER[$1]}" "$POLICED" --source-port "$port"
	eventually flow "$port" 'all(.sent[]; .has_ack == 1 and .parked >= 1 and .bytes == 0)'
	# Five zero bytes are no TLS record.
	equals "$(outcome_of flow)" reset
}

# A whole lookup, with real TLS in both directions.
only_what_the_gate_needs_is_parked() {
	testbed start agent
	eventually resolves first.test
	resolves second.test
	dump flows | jq -e 'any(.[] | select(.key.server_port == 853).value.sent;
		all(.[]; .bytes > 0 and .parked > 0 and .parked < .packets))'
	# The server's direction is no longer policed, so its answers are not parked.
	local before after server='[.[] | select(.key.server_port == 853).value.sent[1]]'
	before=$(dump flows | jq "$server")
	resolves third.test
	after=$(dump flows | jq "$server")
	jq -en "$before as [\$a] | $after as [\$b] | \$b.bytes > \$a.bytes and \$b.parked == \$a.parked"
	testbed stop agent
}

with_checksums() {
	offload off gateway lan0
	offload off gateway wan0
	refusals_work "$1"
	expect open connect "${SERVER[$1]}" "$POLICED"
	offload off client eth0
	offload off server eth0
	refusals_work "$1"
	expect open connect "${SERVER[$1]}" "$POLICED"
	offload on gateway lan0
	offload on gateway wan0
	offload on client eth0
	offload on server eth0
}

gateway_is_out_of_scope() {
	expect echoed echo "${GATEWAY[$1]}" "$POLICED"
	expect echoed udp "${GATEWAY[$1]}" "$REJECTED"
	equals "$(probe gateway echo "${SERVER[$1]}" "$REJECTED")" echoed
}

# The address moves from the gateway to the server.
follows_address() {
	gateway ip address add "$1" dev lo
	eventually expect echoed echo "$1" "$REJECTED"
	gateway ip address delete "$1" dev lo
	server ip address add "$1" dev eth0
	expect refused echo "$1" "$REJECTED"
	eventually expect echoed echo "$1" "$FREE"
}

# Each host's own echo server has the usual ports, so these rules name others.
inbound_is_out_of_scope() {
	local port
	for port in 7011 7012; do
		equals "$(probe server echo "${CLIENT[$1]}" "$FREE" --source-port "$port")" echoed
	done
}

inbound_does_not_exempt_outbound() {
	local port
	port=$(fresh_port)
	server python3 "$SELFTESTS/helpers/frames.py" --to-mac "$(mac_of wan0)" plain \
		"${SERVER[4]}" "$REJECTED" "${CLIENT[4]}" "$port"
	eventually arrived client "$REJECTED" "$port"
	contains "$(dump inbound)" "\"client_port\": $port"
	expect refused connect "${SERVER[4]}" "$REJECTED" --source-port "$port"
	fails contains "$(dump inbound)" "\"client_port\": $port"
}

marks_survive() {
	gateway nft -f - <<-END
		table bridge marks {
			chain arriving { type filter hook prerouting priority 0; meta mark set 0x1234; }
			chain leaving {
				type filter hook output priority 0
				tcp sport $POLICED meta mark != 0x5678 drop
			}
		}
		table inet marks {
			chain forwarding {
				type filter hook forward priority 0
				tcp dport $POLICED meta mark != 0x1234 drop
				meta mark set 0x5678
			}
		}
	END
	expect open connect "${SERVER[4]}" "$POLICED"
	gateway nft "delete table bridge marks; delete table inet marks"
}

mark_cannot_be_forged() {
	local id mark=
	for id in $(gateway bpftool --json prog show pinned "$PINS"/veilgate_in | jq '.map_ids[]'); do
		[[ $(gateway bpftool map show id "$id") == *.rodata* ]] || continue
		mark=$(gateway bpftool --json map dump id "$id" | jq '.. | .own_mark? | numbers')
	done
	((mark > 0))
	expect refused connect "${SERVER[4]}" "$REJECTED" --mark "$mark"
}

first_match_wins() {
	configure <<-END
		[[rule]]
		name = "one-server"
		to = { ports = [$REJECTED], addresses = ["${OTHER_SERVER[4]}", "${OTHER_SERVER[6]}"] }
		mode = "pass"

		[[rule]]
		name = "one-client"
		from = ["10.0.0.3/32", "fd00::3/128"]
		to = { ports = [$REJECTED] }
		mode = "pass"

		[[rule]]
		name = "the-rest"
		to = { ports = [$REJECTED], addresses = ["192.0.2.0/24", "2001:db8::/32"] }
		mode = "reject"
	END
	reload
	client ip address add 10.0.0.3/24 dev eth0
	client ip address add fd00::3/64 dev eth0 nodad preferred_lft 0
	for version in 4 6; do
		expect echoed echo "${OTHER_SERVER[$version]}" "$REJECTED"
		expect echoed udp "${OTHER_SERVER[$version]}" "$REJECTED" --size 3000
		expect refused echo "${SERVER[$version]}" "$REJECTED"
		expect echoed echo "${SERVER[$version]}" "$REJECTED" --source "${CLIENT[$version]%2}3"
	done
}

large_address_set() {
	{
		printf '%s\n' 198.{18,19}.{0..255}.{0,16,32,48,64,80,96,112}/29 2001:db8:{1..4000}::/48
		printf '%s\n' "${SERVER[@]}"
	} >"$TESTBED_DIR/addresses.txt"
	configure <<-END
		[[rule]]
		name = "listed"
		to = { address_files = ["addresses.txt"] }
		mode = "reject"
	END
	reload
	for version in 4 6; do
		expect refused echo "${SERVER[$version]}" "$FREE"
		expect echoed echo "${OTHER_SERVER[$version]}" "$FREE"
	done
	# The gateway has no route to these, so only the rule can answer like this.
	expect refused connect 198.19.255.119 "$FREE"
	expect refused connect 2001:db8:4000::1 "$FREE"
}

whole_subnet_is_rejected() {
	configure <<-END
		[[rule]]
		name = "one-port"
		to = { ports = [$FREE] }
		mode = "pass"

		[[rule]]
		name = "guests"
		from = ["10.0.0.0/24", "fd00::/64"]
		mode = "reject"
	END
	reload
	client ip neighbour flush all
	client sysctl -qw net.ipv4.ping_group_range="0 0"
	for version in 4 6; do
		expect refused echo "${SERVER[$version]}" "$POLICED"
		expect echoed udp "${SERVER[$version]}" "$FREE" --size 3000
		expect echoed echo "${GATEWAY[$version]}" "$POLICED"
		expect blocked ping "${SERVER[$version]}" 0
		expect echoed ping "${GATEWAY[$version]}" 0
	done
}

set_up
default_rules | sed -E 's/\[700(.)\]/[700\1, 701\1]/; s/7011/&, 853/' | configure
testbed start gateway

for version in 4 6; do
	check "IPv$version: other traffic is never parked" out_of_scope_stays_in_kernel $version
	check "IPv$version: bpftool shows a policed flow and its progress" policed_flow_is_tracked $version
	check "IPv$version: rejected TCP and UDP, and QUIC, are refused" counts refused refusals_work $version
	check "IPv$version: answers and released packets have good checksums" with_checksums $version
	check "IPv$version: traffic to and from the gateway is out of scope" gateway_is_out_of_scope $version
	check "IPv$version: so is a connection from outside, whatever its port" inbound_is_out_of_scope $version
done
check "bare ACKs and an unpoliced direction stay in the kernel" only_what_the_gate_needs_is_parked
check "IPv4: the gateway's addresses are followed" follows_address 192.0.2.99
check "IPv6: the gateway's addresses are followed" follows_address 2001:db8::99
check "an inbound SYN does not exempt an outbound connection" inbound_does_not_exempt_outbound
check "released packets keep the administrator's marks" marks_survive
check "a client gains nothing by knowing the release mark" mark_cannot_be_forged
check "the first rule that matches decides" first_match_wins
check "an address set of 8,000 prefixes" large_address_set
check "a rule without ports covers every protocol" whole_subnet_is_rejected
finish
