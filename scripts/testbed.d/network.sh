# shellcheck shell=bash
# The testbed's links, and the loss and reordering that tests put on them.

LINK_ENDS=(client:eth0 gateway:lan0 gateway:wan0 server:eth0)

create_network() {
	local host
	for host in "${HOSTS[@]}"; do
		create_host "$host"
		on "$host" sysctl -qw net.ipv6.conf.{all,default}.{accept_dad,disable_ipv6}=0
	done

	# Where br_netfilter is loaded, it would reassemble fragments before br0 sees them.
	on gateway sysctl -qew net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1 \
		net.ipv4.conf.all.rp_filter=1 net.bridge.bridge-nf-call-{ip,ip6}tables=0
	on gateway ip -batch - <<-END
		link set lo up
		link add br0 up type bridge mcast_snooping 0
		link add lan0 up master br0 type veth peer name eth0 netns $(pid_of client-host)
		link add wan0 up type veth peer name eth0 netns $(pid_of server-host)
		address add 10.0.0.1/24 dev br0
		address add fd00::1/64 dev br0 nodad
		address add 192.0.2.1/24 dev wan0
		address add 2001:db8::1/64 dev wan0 nodad
	END
	on gateway nft -f - <<-END
		table inet nat {
			chain postrouting {
				type nat hook postrouting priority srcnat
				oifname "wan0" masquerade
			}
		}
	END
	on client ip -batch - <<-END
		link set lo up
		link set eth0 up
		address add 10.0.0.2/24 dev eth0
		address add fd00::2/64 dev eth0 nodad
		route add default via 10.0.0.1
		route add default via fd00::1
	END
	on server ip -batch - <<-END
		link set lo up
		link set eth0 up
		address add 192.0.2.53/24 dev eth0
		address add 192.0.2.80/24 dev eth0
		address add 2001:db8::53/64 dev eth0 nodad
		address add 2001:db8::80/64 dev eth0 nodad
	END
}

per_million() {
	[[ $1 =~ ^([0-9]{1,2}(\.[0-9]+)?|100)$ ]] || die "not a percentage: $1"
	awk -v percent="$1" 'BEGIN { printf "%d", percent * 10000 }'
}

# Each share applies to TCP and UDP on each link in each direction, the control channel included.
impair() {
	local loss=0 reorder=0 end
	while (($#)); do
		(($# >= 2)) || bad_usage
		case $1 in
		--loss) loss=$(per_million "$2") ;;
		--reorder) reorder=$(per_million "$2") ;;
		*) bad_usage ;;
		esac
		shift 2
	done
	for end in "${LINK_ENDS[@]}"; do
		mend "${end%:*}" "${end#*:}"
		((loss + reorder == 0)) || impair_end "${end%:*}" "${end#*:}" "$loss" "$reorder"
	done
}

mend() {
	local host=$1 device=$2
	on "$host" nft "add table netdev impair_$device; delete table netdev impair_$device"
	on "$host" tc qdisc delete dev "$device" root 2>/dev/null || true
	on "$host" ip link set "$device" gso_max_segs 65535
	on "$host" sysctl -qw net.ipv4.tcp_autocorking=1
}

# Packets are lost on arrival, since TCP would hear of a drop on its own host and simply resend.
# Not every kernel has netem, so reordering sends a share of packets through a class that lets one
# out every 2 ms. A packet is overtaken only when it follows another of that class closely.
impair_end() {
	local host=$1 device=$2 loss=$3 reorder=$4
	on "$host" nft -f - <<-END
		table netdev impair_$device {
			counter dropped {}
			chain arriving {
				type filter hook ingress device $device priority 0
				meta l4proto { tcp, udp } numgen random mod 1000000 offset 1 <= $loss \
					counter name dropped drop
			}
			chain leaving {
				type filter hook egress device $device priority 0
				meta l4proto { tcp, udp } numgen random mod 1000000 offset 1 <= $reorder \
					meta priority set 1:1
			}
		}
	END
	# One packet is then one segment, as on a wire.
	on "$host" ip link set "$device" gso_max_segs 1
	((reorder)) || return 0
	on "$host" tc -batch - <<-END
		qdisc add dev $device root handle 1: htb direct_qlen 10000
		class add dev $device parent 1: classid 1:1 htb rate 240mbit overhead 60000 burst 1 cburst 1 quantum 1514
	END
	# TCP would otherwise hold its next segment back while one waits in the slow class.
	on "$host" sysctl -qw net.ipv4.tcp_autocorking=0
}

dropped() {
	local host
	for host in "${HOSTS[@]}"; do
		on "$host" nft --json list counters
	done | jq -s '[.[].nftables[].counter | select(.name? == "dropped").packets] | add // 0'
}
