/* Turns a refused packet into its answer: a TCP reset or an ICMP error. */
#pragma once

#include "parse.h"

#define HOP_LIMIT 64
#define IP_DONT_FRAGMENT 0x4000
/* An ICMP error quotes the IP header and this much more. */
#define QUOTED 8

enum { ICMP4_UNREACHABLE = 3, ICMP4_PORT = 3, ICMP4_PROHIBITED = 13, ICMP4_ECHO = 8 };
enum { ICMP6_UNREACHABLE = 1, ICMP6_PORT = 4, ICMP6_PROHIBITED = 1, ICMP6_ECHO = 128 };

/* What follows the answer's IP header. */
union answer {
	struct tcphdr reset;
	struct {
		__u8 type;
		__u8 code;
		__sum16 checksum;
		__u16 unused[2];
		__u8 quote[sizeof(struct ipv6hdr) + QUOTED];
	} error;
};

static __always_inline __u32 add_to_sum(__u32 sum, const void *data, __u32 length)
{
	return bpf_csum_diff(NULL, 0, (__be32 *)data, length, sum);
}

static __always_inline __u16 fold(__u32 sum)
{
	sum = (sum & 0xffff) + (sum >> 16);
	return sum + (sum >> 16);
}

/*
 * Whether a device is yet to fill in the TCP or UDP checksum. No field says so,
 * but bpf_l4_csum_replace() leaves such a checksum alone.
 */
static __always_inline bool checksum_is_pending(struct __sk_buff *skb, const struct packet *packet)
{
	__u32 offset = packet->transport + (is_tcp(packet) ? offsetof(struct tcphdr, check) :
							     offsetof(struct udphdr, check));
	__sum16 before, after;

	if (bpf_skb_load_bytes(skb, offset, &before, sizeof(before)) ||
	    bpf_l4_csum_replace(skb, offset, 0, 1, sizeof(before)) ||
	    bpf_skb_load_bytes(skb, offset, &after, sizeof(after)))
		return false;
	if (after == before)
		return true;
	bpf_skb_store_bytes(skb, offset, &before, sizeof(before), 0);
	return false;
}

static __always_inline long store(struct hook hook, __u32 offset, void *from, __u32 length)
{
	if (hook.xdp)
		return bpf_xdp_store_bytes(hook.ctx, offset, from, length);
	return bpf_skb_store_bytes(hook.ctx, offset, from, length, 0);
}

static __always_inline long resize(struct hook hook, __u32 length)
{
	if (hook.xdp)
		return bpf_xdp_adjust_tail(hook.ctx, length - frame_length(hook));
	return bpf_skb_change_tail(hook.ctx, length, 0);
}

/* Errors, and packets from or to a group, get no answer (RFC 1122, RFC 4443). */
static __always_inline bool deserves_answer(const struct packet *packet, const struct ethhdr *eth)
{
	const struct flow_key *key = &packet->key;
	__u8 icmp_type = bpf_ntohs(packet->tcp.source) >> 8;

	if ((eth->h_dest[0] | eth->h_source[0]) & 1)
		return false;
	if (packet->version == 4 ? key->client.bytes[12] >= 224 || key->server.bytes[12] >= 224 :
				   key->client.bytes[0] == 0xff || key->server.bytes[0] == 0xff)
		return false;
	if (is_icmp(packet))
		return icmp_type == (packet->version == 4 ? ICMP4_ECHO : ICMP6_ECHO);
	return !packet->tcp.rst;
}

/* The version is constant, and with it every length. */
static __always_inline __u32 pseudo_header_sum(const struct packet *packet, int version, __u8 protocol, __u32 length)
{
	const struct flow_key *key = &packet->key;
	__be32 ipv4[] = { key->client.words[3], key->server.words[3] };
	__u32 sum = bpf_htons(protocol + length);

	return version == 4 ? add_to_sum(sum, ipv4, sizeof(ipv4)) :
			      add_to_sum(sum, key, 2 * sizeof(union address));
}

/* RFC 9293, section 3.10.7.1. */
static __always_inline void make_reset(struct hook hook, const struct packet *packet, int version, struct tcphdr *reset)
{
	__u32 sum = pseudo_header_sum(packet, version, IPPROTO_TCP, sizeof(*reset));

	reset->source = packet->tcp.dest;
	reset->dest = packet->tcp.source;
	reset->doff = sizeof(*reset) / 4;
	reset->rst = 1;
	if (packet->tcp.ack) {
		reset->seq = packet->tcp.ack_seq;
	} else {
		reset->ack = 1;
		reset->ack_seq = bpf_htonl(tcp_next_seq(packet));
	}
	/* The answer inherits the packet's request for offload. */
	if (!hook.xdp && checksum_is_pending(hook.ctx, packet))
		reset->check = fold(sum);
	else
		reset->check = ~fold(add_to_sum(sum, reset, sizeof(*reset)));
}

static __always_inline long store_ip_header(struct hook hook, const struct packet *packet, int version,
					    __u8 protocol, __u32 payload_length)
{
	if (version == 4) {
		struct iphdr ip = {
			.version = 4,
			.ihl = sizeof(ip) / 4,
			.tot_len = bpf_htons(sizeof(ip) + payload_length),
			.frag_off = bpf_htons(IP_DONT_FRAGMENT),
			.ttl = HOP_LIMIT,
			.protocol = protocol,
			.saddr = packet->key.server.words[3],
			.daddr = packet->key.client.words[3],
		};

		ip.check = ~fold(add_to_sum(0, &ip, sizeof(ip)));
		return store(hook, ETH_HLEN, &ip, sizeof(ip));
	}

	struct ipv6hdr ip = {
		.version = 6,
		.payload_len = bpf_htons(payload_length),
		.nexthdr = protocol,
		.hop_limit = HOP_LIMIT,
	};

	__builtin_memcpy(&ip.saddr, &packet->key.server, sizeof(ip.saddr));
	__builtin_memcpy(&ip.daddr, &packet->key.client, sizeof(ip.daddr));
	return store(hook, ETH_HLEN, &ip, sizeof(ip));
}

static __always_inline bool answer_in_place(struct hook hook, const struct packet *packet, int version, bool tcp)
{
	__u32 ip_length = version == 4 ? sizeof(struct iphdr) : sizeof(struct ipv6hdr);
	__u32 length = tcp ? sizeof(struct tcphdr) : offsetof(union answer, error.quote) + ip_length + QUOTED;
	__u8 protocol = tcp ? IPPROTO_TCP : version == 4 ? IPPROTO_ICMP : IPPROTO_ICMPV6;
	union answer answer;

	__builtin_memset(&answer, 0, sizeof(answer));
	if (tcp) {
		make_reset(hook, packet, version, &answer.reset);
	} else {
		__u32 sum = version == 4 ? 0 : pseudo_header_sum(packet, version, protocol, length);

		if (load(hook, ETH_HLEN, answer.error.quote, ip_length + QUOTED))
			return false;
		answer.error.type = version == 4 ? ICMP4_UNREACHABLE : ICMP6_UNREACHABLE;
		if (packet->has_ports)
			answer.error.code = version == 4 ? ICMP4_PORT : ICMP6_PORT;
		else
			answer.error.code = version == 4 ? ICMP4_PROHIBITED : ICMP6_PROHIBITED;
		/*
		 * A device may still fill in the UDP checksum, which now lies in a
		 * field that receivers ignore. This is the value that it will write.
		 */
		if (!hook.xdp && packet->has_ports && checksum_is_pending(hook.ctx, packet))
			answer.error.unused[1] = fold(sum);
		answer.error.checksum = ~fold(add_to_sum(sum, &answer, length));
	}
	return !resize(hook, ETH_HLEN + ip_length + length) &&
	       !store_ip_header(hook, packet, version, protocol, length) &&
	       !store(hook, ETH_HLEN + ip_length, &answer, length);
}

/*
 * Returns whether the frame is now an answer, to be sent back where it came
 * from. In XDP, a frame that is not has been left as it was.
 */
static __always_inline bool refuse(struct hook hook, const struct packet *packet)
{
	struct ethhdr eth;
	bool answered;

	if (load(hook, 0, &eth, sizeof(eth)) || !deserves_answer(packet, &eth))
		return false;
	if (packet->version == 4)
		answered = is_tcp(packet) ? answer_in_place(hook, packet, 4, true) :
					    answer_in_place(hook, packet, 4, false);
	else
		answered = is_tcp(packet) ? answer_in_place(hook, packet, 6, true) :
					    answer_in_place(hook, packet, 6, false);
	return answered && !store(hook, 0, eth.h_source, ETH_ALEN) &&
	       !store(hook, ETH_ALEN, eth.h_dest, ETH_ALEN);
}
