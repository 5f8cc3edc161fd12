/* The classifier that XDP and TC share. */
#pragma once

#include "parse.h"

#define AF_INET 2
#define AF_INET6 10

enum verdict {
	VERDICT_PASS,
	VERDICT_DROP,
	VERDICT_REFUSE,
	/* TCP that belongs to the daemon. */
	VERDICT_GATE,
};

struct decision {
	struct packet packet;
	/* For VERDICT_GATE: the tracked flow and the policing rule, if any. */
	struct flow *flow;
	__u32 rule;
	bool has_rule;
};

static __always_inline bool has_bit(const volatile __u64 *bitmap, __u16 bit)
{
	__u64 word = bit / 64;

	/* Older verifiers lose a number's bounds in a byte swap. */
	barrier_var(word);
	return bitmap[word % BITMAP_WORDS] >> (bit % 64) & 1;
}

/* Sixteen bits that depend on the start of an address alone. */
static __always_inline __u16 address_block(int version, __be32 first_word)
{
	__u32 word = bpf_ntohl(first_word);

	return version == 4 ? word >> 16 : (word >> 16) ^ word;
}

static __always_inline bool may_be_in_scope(__be16 port, __u16 block)
{
	__u16 number = bpf_ntohs(port);

	return has_bit(policy.ports, number) &&
	       (has_bit(policy.ports_anywhere, number) || has_bit(policy.blocks, block));
}

/*
 * The way out for ordinary traffic: no helper call and no map lookup. Anything
 * unusual is left to classify().
 */
static __always_inline bool plainly_out_of_scope(void *data, void *data_end, int direction)
{
	struct ethhdr *eth = data;
	struct iphdr *ip4 = data + ETH_HLEN;
	struct ipv6hdr *ip6 = data + ETH_HLEN;
	__be16 *ports;
	__u8 protocol;
	__u16 block;

	if ((void *)(ip4 + 1) + 4 > data_end)
		return false;
	if (eth->h_proto == bpf_htons(ETH_P_IP)) {
		if (ip4->ihl != 5 || ip4->frag_off & bpf_htons(IP_MORE_FRAGMENTS | IP_FRAGMENT_OFFSET))
			return false;
		protocol = ip4->protocol;
		ports = (void *)(ip4 + 1);
		block = address_block(4, direction == TO_SERVER ? ip4->daddr : ip4->saddr);
	} else if (eth->h_proto == bpf_htons(ETH_P_IPV6)) {
		if ((void *)(ip6 + 1) + 4 > data_end)
			return false;
		protocol = ip6->nexthdr;
		ports = (void *)(ip6 + 1);
		block = address_block(6, *(__be32 *)(direction == TO_SERVER ? &ip6->daddr : &ip6->saddr));
	} else {
		return false;
	}
	return (protocol == IPPROTO_TCP || protocol == IPPROTO_UDP) &&
	       !may_be_in_scope(ports[direction == TO_SERVER], block);
}

/* Keeps those of `rules` that `value` satisfies. */
static __always_inline void narrow(struct rule_set *rules, enum field field, int version,
				   const union address *value)
{
	struct prefix key = {
		.length = 8 * (sizeof(key) - sizeof(key.length)),
		.field = field,
		.version = version,
		.value = *value,
	};
	struct rule_set *found = bpf_map_lookup_elem(&matches, &key);

	for (int i = 0; i < RULE_WORDS; i++)
		rules->words[i] &= found ? found->words[i] : 0;
}

/* Without branches, which the verifier would have to follow one by one. */
static __always_inline __u32 lowest_bit(__u64 word)
{
	return __builtin_popcountll((word & -word) - 1);
}

/* The number of the first rule that matches, or MAX_RULES. Global, to be verified once. */
__noinline __u32 first_match(const struct packet *packet)
{
	struct rule_set rules;

	if (!packet)
		return MAX_RULES;
	for (int i = 0; i < RULE_WORDS; i++) {
		rules.words[i] = packet->has_ports ? ~0ULL : policy.portless.words[i];
		/* The first fragment decides: without it the others are of no use. */
		if (packet->later_fragment)
			rules.words[i] |= policy.passing.words[i];
		/* With the destination in doubt, no rule lets the packet off. */
		if (packet->source_routed)
			rules.words[i] &= ~policy.passing.words[i];
	}
	if (packet->has_ports) {
		union address port = { .words[0] = bpf_htonl((__u32)packet->key.server_port << 16) };

		narrow(&rules, FIELD_PORT, 0, &port);
	}
	narrow(&rules, FIELD_FROM, packet->version, &packet->key.client);
	if (!packet->source_routed)
		narrow(&rules, FIELD_TO, packet->version, &packet->key.server);

	for (int i = 0; i < RULE_WORDS; i++)
		if (rules.words[i])
			return i * 64 + lowest_bit(rules.words[i]);
	return MAX_RULES;
}

static __always_inline enum action match_rules(struct decision *decision)
{
	__u64 number = first_match(&decision->packet);
	enum action action;

	barrier_var(number);
	if (number >= MAX_RULES)
		return ACTION_PASS;
	action = policy.rules[number].action;
	decision->rule = policy.rules[number].id;
	decision->has_rule = action == ACTION_POLICE;
	return action;
}

/* The device through which the client reaches the server, or 0. */
static __always_inline __u32 route_to_server(struct hook hook, const struct packet *packet, __u32 ifindex)
{
	struct bpf_fib_lookup route = { .ifindex = ifindex };
	long result;

	if (packet->version == 4) {
		route.family = AF_INET;
		route.ipv4_src = packet->key.client.words[3];
		route.ipv4_dst = packet->key.server.words[3];
	} else {
		route.family = AF_INET6;
		__builtin_memcpy(route.ipv6_src, &packet->key.client, 16);
		__builtin_memcpy(route.ipv6_dst, &packet->key.server, 16);
	}
	/* A length, so that the packet's own is not held against the MTU. */
	route.tot_len = 1;
	result = bpf_fib_lookup(hook.ctx, &route, sizeof(route), 0);
	return result == BPF_FIB_LKUP_RET_SUCCESS || result == BPF_FIB_LKUP_RET_NO_NEIGH ? route.ifindex : 0;
}

static __always_inline bool is_lan(__u32 ifindex)
{
	return bpf_map_lookup_elem(&lans, &ifindex);
}

/* Broadcast, link-local multicast and link-local unicast are never routed. */
static __always_inline bool stays_on_link(const struct packet *packet)
{
	__u32 ip4 = bpf_ntohl(packet->key.server.words[3]);
	__u32 ip6 = bpf_ntohl(packet->key.server.words[0]) >> 16;

	if (packet->version == 4)
		return ip4 == 0xffffffff || ip4 >> 8 == 0xe00000;
	return (ip6 & 0xff0f) == 0xff02 || (ip6 & 0xffc0) == 0xfe80;
}

/*
 * The routing table cannot tell a local address from one that has no route, and
 * the map goes stale while the daemon is down, so both must agree.
 */
static __always_inline bool server_is_gateway(struct hook hook, const struct packet *packet, __u32 ifindex)
{
	if (packet->source_routed)
		return false;
	return stays_on_link(packet) || (bpf_map_lookup_elem(&local, &packet->key.server) &&
					 !route_to_server(hook, packet, ifindex));
}

#define drop(counter) ({ count(counter); VERDICT_DROP; })

/* The gate and the refusals deal only in whole packets with plain headers. */
static __always_inline enum verdict if_plain(const struct packet *packet, enum verdict verdict)
{
	if (packet->fragment)
		return drop(dropped_fragment);
	if (packet->has_options)
		return drop(dropped_ip_options);
	return verdict;
}

/* A packet that came in on the LAN device `ifindex`. */
static __always_inline enum verdict classify_from_lan(struct hook hook, struct decision *decision, __u32 ifindex)
{
	struct packet *packet = &decision->packet;
	enum action action;

	switch (parse(hook, packet, TO_SERVER)) {
	case PARSED_OTHER:
		return VERDICT_PASS;
	case PARSED_MALFORMED:
		return drop(dropped_malformed);
	case PARSED_IP:
		break;
	}
	if (!packet->has_ports && !policy.any_protocol)
		return VERDICT_PASS;

	if (is_tcp(packet)) {
		decision->flow = bpf_map_lookup_elem(&flows, &packet->key);
		if (decision->flow && !opens_connection(packet))
			return if_plain(packet, VERDICT_GATE);
	}

	action = match_rules(decision);
	if (action == ACTION_PASS || server_is_gateway(hook, packet, ifindex)) {
		/* The daemon must hear of a SYN that reuses a tracked flow's ports. */
		decision->has_rule = false;
		return decision->flow ? if_plain(packet, VERDICT_GATE) : VERDICT_PASS;
	}

	if (!is_tcp(packet)) {
		/* Policed connections need ICMP to find their path's MTU. */
		if (action == ACTION_POLICE && is_icmp(packet))
			return VERDICT_PASS;
		return if_plain(packet, VERDICT_REFUSE);
	}

	if (opens_connection(packet)) {
		bpf_map_delete_elem(&inbound, &packet->key);
		/* No answer from a server on a LAN would count. */
		if (action == ACTION_POLICE && is_lan(route_to_server(hook, packet, ifindex)))
			action = ACTION_REJECT;
	} else if (!packet->source_routed && bpf_map_lookup_elem(&inbound, &packet->key)) {
		return VERDICT_PASS;
	}
	return if_plain(packet, action == ACTION_POLICE ? VERDICT_GATE : VERDICT_REFUSE);
}

/* A packet about to leave on a LAN device. */
static __always_inline enum verdict classify_to_lan(struct __sk_buff *skb, struct decision *decision)
{
	struct hook hook = { .ctx = skb };
	struct packet *packet = &decision->packet;
	__u32 source = skb->ingress_ifindex;
	enum action action;
	__u8 present = 1;

	switch (parse(hook, packet, TO_CLIENT)) {
	case PARSED_OTHER:
		return VERDICT_PASS;
	case PARSED_MALFORMED:
		return drop(dropped_malformed);
	case PARSED_IP:
		break;
	}
	/*
	 * What the gateway itself sends goes through, but is not the server's
	 * word. Fragments may have lost their source when they were cut.
	 */
	if (!is_tcp(packet) || (!source && !packet->fragment))
		return VERDICT_PASS;

	decision->flow = bpf_map_lookup_elem(&flows, &packet->key);
	if (decision->flow)
		return is_lan(source) ? drop(dropped_not_from_wan) : if_plain(packet, VERDICT_GATE);

	action = match_rules(decision);
	if (action == ACTION_PASS || server_is_gateway(hook, packet, skb->ifindex))
		return VERDICT_PASS;

	if (opens_connection(packet)) {
		/*
		 * A client must not exempt itself with a SYN in the server's name.
		 * A fragment's source proves nothing, and it may have none.
		 */
		if (packet->fragment)
			return drop(dropped_fragment);
		if (is_lan(source) && route_to_server(hook, packet, skb->ifindex) != source)
			return drop(dropped_not_from_wan);
		bpf_map_update_elem(&inbound, &packet->key, &present, BPF_ANY);
		return VERDICT_PASS;
	}
	if (action == ACTION_REJECT || is_lan(source) || bpf_map_lookup_elem(&inbound, &packet->key))
		return VERDICT_PASS;
	return if_plain(packet, VERDICT_GATE);
}
