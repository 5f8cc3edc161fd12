/* Reads a frame's headers, the same way for XDP and TC. */
#pragma once

#include <stdbool.h>

#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/tcp.h>
#include <linux/udp.h>

#include <bpf/bpf_endian.h>

#include "maps.h"

#define IP_MORE_FRAGMENTS 0x2000
#define IP_FRAGMENT_OFFSET 0x1fff
#define IP6_FRAGMENT_OFFSET 0xfff8
#define VLAN_ID 0x0fff
#define MAX_EXTENSION_HEADERS 8

/* Passed by value, and `xdp` is constant, so each program keeps one branch. */
struct hook {
	void *ctx;
	bool xdp;
};

struct packet {
	struct flow_key key;
	/* For UDP, only the ports. For ICMP, `source` holds type and code. */
	struct tcphdr tcp;
	__u32 transport;	/* offset in the frame */
	__u32 end;		/* of the datagram, without link padding */
	__u8 version;
	__u8 protocol;
	bool has_ports;
	bool has_options;	/* or extension headers */
	bool source_routed;	/* so the destination may not be the last */
	bool fragment;
	bool later_fragment;
};

enum parsed { PARSED_IP, PARSED_OTHER, PARSED_MALFORMED };

/* Copies, so it does not matter how much of the packet is linear. */
static __always_inline long load(struct hook hook, __u32 offset, void *to, __u32 length)
{
	if (hook.xdp)
		return bpf_xdp_load_bytes(hook.ctx, offset, to, length);
	return bpf_skb_load_bytes(hook.ctx, offset, to, length);
}

static __always_inline __u32 frame_length(struct hook hook)
{
	if (hook.xdp)
		return bpf_xdp_get_buff_len(hook.ctx);
	return ((struct __sk_buff *)hook.ctx)->len;
}

static __always_inline bool is_vlan(__be16 type)
{
	return type == bpf_htons(ETH_P_8021Q) || type == bpf_htons(ETH_P_8021AD);
}

/* A GSO packet of more than 64 KB states a length of 0. */
static __always_inline bool is_gso(struct hook hook)
{
	return !hook.xdp && ((struct __sk_buff *)hook.ctx)->gso_size;
}

static __always_inline void map_ipv4(union address *to, __be32 address)
{
	to->words[2] = bpf_htonl(0xffff);
	to->words[3] = address;
}

static __always_inline bool parse_ipv4(struct hook hook, struct packet *packet, int direction)
{
	struct flow_key *key = &packet->key;
	struct iphdr ip;
	__u8 option;

	if (load(hook, ETH_HLEN, &ip, sizeof(ip)) || ip.version != 4 || ip.ihl < 5)
		return false;
	map_ipv4(&key->client, direction == TO_SERVER ? ip.saddr : ip.daddr);
	map_ipv4(&key->server, direction == TO_SERVER ? ip.daddr : ip.saddr);
	packet->version = 4;
	packet->protocol = ip.protocol;
	packet->transport = ETH_HLEN + ip.ihl * 4;
	packet->end = !ip.tot_len && is_gso(hook) ? frame_length(hook) :
						    (__u32)ETH_HLEN + bpf_ntohs(ip.tot_len);
	packet->fragment = ip.frag_off & bpf_htons(IP_MORE_FRAGMENTS | IP_FRAGMENT_OFFSET);
	packet->later_fragment = ip.frag_off & bpf_htons(IP_FRAGMENT_OFFSET);
	if (ip.ihl == 5)
		return true;

	/* Any options but IGMP's lone Router Alert may hide a source route. */
	if (load(hook, ETH_HLEN + sizeof(ip), &option, sizeof(option)))
		return false;
	packet->has_options = true;
	packet->source_routed = ip.ihl != 6 || option != IPOPT_RA;
	return true;
}

static __always_inline bool is_extension_header(__u8 protocol)
{
	return protocol == IPPROTO_HOPOPTS || protocol == IPPROTO_ROUTING ||
	       protocol == IPPROTO_FRAGMENT || protocol == IPPROTO_DSTOPTS;
}

static __always_inline bool parse_ipv6(struct hook hook, struct packet *packet, int direction)
{
	struct flow_key *key = &packet->key;
	struct ipv6hdr ip;

	if (load(hook, ETH_HLEN, &ip, sizeof(ip)) || ip.version != 6)
		return false;
	__builtin_memcpy(direction == TO_SERVER ? &key->client : &key->server, &ip.saddr, 16);
	__builtin_memcpy(direction == TO_SERVER ? &key->server : &key->client, &ip.daddr, 16);
	packet->version = 6;
	packet->protocol = ip.nexthdr;
	packet->transport = ETH_HLEN + sizeof(ip);
	packet->end = !ip.payload_len && is_gso(hook) ?
			      frame_length(hook) :
			      packet->transport + bpf_ntohs(ip.payload_len);

	for (int i = 0; i < MAX_EXTENSION_HEADERS && is_extension_header(packet->protocol); i++) {
		__u8 kind = packet->protocol;
		struct {
			__u8 next;
			__u8 length;
			__be16 fragment;
		} header;

		if (load(hook, packet->transport, &header, sizeof(header)))
			return false;
		packet->protocol = header.next;
		packet->has_options = true;
		if (kind == IPPROTO_FRAGMENT) {
			packet->transport += 8;
			packet->fragment = true;
			packet->later_fragment = header.fragment & bpf_htons(IP6_FRAGMENT_OFFSET);
			/* Past more headers, a later fragment could overwrite the ports. */
			break;
		}
		packet->transport += (header.length + 1) * 8;
		if (kind == IPPROTO_ROUTING)
			packet->source_routed = true;
	}
	return packet->later_fragment || !is_extension_header(packet->protocol);
}

/* Else a flow could pose as one of the other version, under that one's rules. */
static __always_inline bool is_mapped(const union address *address)
{
	return !address->words[0] && !address->words[1] && address->words[2] == bpf_htonl(0xffff);
}

static __always_inline bool parse_transport(struct hook hook, struct packet *packet, int direction)
{
	struct tcphdr *tcp = &packet->tcp;
	__u32 room = packet->end - packet->transport;

	/* Link padding must not pass for ports, hence the checks against `end`. */
	if (packet->protocol == IPPROTO_TCP) {
		if (room < sizeof(*tcp) || load(hook, packet->transport, tcp, sizeof(*tcp)))
			return false;
		if (!packet->fragment && (tcp->doff < 5 || tcp->doff * 4U > room))
			return false;
	} else if (packet->protocol == IPPROTO_UDP) {
		if (room < sizeof(struct udphdr) || load(hook, packet->transport, tcp, 4))
			return false;
	} else {
		return room < 2 || !load(hook, packet->transport, tcp, 2);
	}
	packet->has_ports = true;
	packet->key.client_port = bpf_ntohs(direction == TO_SERVER ? tcp->source : tcp->dest);
	packet->key.server_port = bpf_ntohs(direction == TO_SERVER ? tcp->dest : tcp->source);
	return true;
}

/* `packet` must be zeroed. */
static __always_inline enum parsed parse(struct hook hook, struct packet *packet, int direction)
{
	__be16 type;

	if (load(hook, 2 * ETH_ALEN, &type, sizeof(type)))
		return PARSED_OTHER;

	if (type == bpf_htons(ETH_P_IP)) {
		if (!parse_ipv4(hook, packet, direction))
			return PARSED_MALFORMED;
	} else if (type == bpf_htons(ETH_P_IPV6)) {
		if (!parse_ipv6(hook, packet, direction) || is_mapped(&packet->key.client) ||
		    is_mapped(&packet->key.server))
			return PARSED_MALFORMED;
	} else if (is_vlan(type) && !hook.xdp && direction == TO_SERVER) {
		/*
		 * TC sees a frame without its first tag, and that was a priority
		 * tag. The kernel would strip further ones and route the packet.
		 */
		return PARSED_MALFORMED;
	} else {
		return PARSED_OTHER;
	}

	if (packet->transport > packet->end || packet->end > frame_length(hook))
		return PARSED_MALFORMED;
	if (!packet->later_fragment && !parse_transport(hook, packet, direction))
		return PARSED_MALFORMED;
	return PARSED_IP;
}

static __always_inline bool is_tcp(const struct packet *packet)
{
	return packet->has_ports && packet->protocol == IPPROTO_TCP;
}

static __always_inline bool is_icmp(const struct packet *packet)
{
	return packet->protocol == (packet->version == 4 ? IPPROTO_ICMP : IPPROTO_ICMPV6);
}

static __always_inline bool opens_connection(const struct packet *packet)
{
	return packet->tcp.syn && !packet->tcp.ack;
}

static __always_inline __u32 tcp_payload_length(const struct packet *packet)
{
	return packet->end - packet->transport - packet->tcp.doff * 4;
}

static __always_inline __u32 tcp_next_seq(const struct packet *packet)
{
	return bpf_ntohl(packet->tcp.seq) + tcp_payload_length(packet) + packet->tcp.syn +
	       packet->tcp.fin;
}
