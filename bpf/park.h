/* Follows a policed flow, and copies to its worker the packets that the gate must see. */
#pragma once

#include <linux/pkt_cls.h>

#include "classify.h"
#include "refuse.h"

#define MAX_FRAME (ETH_HLEN + sizeof(struct ipv6hdr) + 0xffff)

static __always_inline bool is_after(__u32 seq, __u32 other)
{
	return (__s32)(seq - other) > 0;
}

/* Two CPUs may race here. The loser leaves an older number, which is safe. */
static __always_inline void note_progress(struct sender *sender, const struct packet *packet)
{
	__u32 ack = bpf_ntohl(packet->tcp.ack_seq);
	/* What came before the SYN-ACK was about an older connection. */
	bool afresh = packet->tcp.syn && packet->tcp.ack;

	__sync_fetch_and_add(&sender->packets, 1);
	__sync_fetch_and_add(&sender->bytes, tcp_payload_length(packet));
	if (packet->tcp.rst)
		return;
	if (packet->tcp.ack && (afresh || !sender->has_ack || is_after(ack, sender->ack))) {
		sender->ack = ack;
		sender->has_ack = true;
	}
}

static __always_inline bool stays_in_kernel(const struct packet *packet, int direction)
{
	const struct tcphdr *tcp = &packet->tcp;
	bool bare = !tcp_payload_length(packet);
	struct bypass *bypass;

	if (tcp->syn || tcp->fin || tcp->rst || !tcp->ack)
		return false;
	bypass = bpf_map_lookup_elem(&bypasses, &packet->key);
	return bypass && (bypass->data[direction] || (bare && !tcp->urg && bypass->acks));
}

/* The key is the same in both directions, and so is the worker. */
static __always_inline __u32 worker_of(const struct flow_key *key)
{
	__u64 hash = hash_seed ^ ((__u32)key->client_port << 16 | key->server_port);

	for (int i = 0; i < 4; i++) {
		hash ^= (__u64)key->client.words[i] << 32 | key->server.words[i];
		hash *= 0x9e3779b97f4a7c15;
		hash ^= hash >> 32;
	}
	return (__u32)hash % workers;
}

/* The verifier wants `room` constant. */
static __always_inline bool copy_to_ring(struct __sk_buff *skb, void *ring, const struct parked *header, __u32 room)
{
	struct parked *slot = bpf_ringbuf_reserve(ring, sizeof(*slot) + room, 0);
	__u64 length = header->length;

	if (!slot)
		return false;
	*slot = *header;
	barrier_var(length);
	if (length < ETH_HLEN || length > room || bpf_skb_load_bytes(skb, 0, slot + 1, length)) {
		bpf_ringbuf_discard(slot, 0);
		return false;
	}
	bpf_ringbuf_submit(slot, 0);
	return true;
}

/* Returns whether there was room. Global, to be verified once. */
__noinline bool enqueue(struct __sk_buff *skb, const struct packet *packet, struct parked *header)
{
	__u32 ifindex = skb->ifindex;
	__u32 *lan = bpf_map_lookup_elem(&lans, &ifindex);
	__u32 worker;
	void *ring;

	if (!packet || !header || !lan)
		return false;
	worker = worker_of(&packet->key);
	ring = bpf_map_lookup_elem(&rings, &worker);
	if (!ring)
		return false;

	header->length = packet->end;
	header->lan = *lan;
	header->gso_size = skb->gso_size;
	header->checksum_offloaded = skb->gso_size || checksum_is_pending(skb, packet);

	if (packet->end <= 512)
		return copy_to_ring(skb, ring, header, 512);
	if (packet->end <= 2048)
		return copy_to_ring(skb, ring, header, 2048);
	if (packet->end <= 16384)
		return copy_to_ring(skb, ring, header, 16384);
	return copy_to_ring(skb, ring, header, MAX_FRAME);
}

static __always_inline int gate(struct __sk_buff *skb, const struct decision *decision, int direction)
{
	const struct packet *packet = &decision->packet;
	struct flow *flow = decision->flow;
	struct labels labels = { .mark = skb->mark, .priority = skb->priority };
	struct parked header = {
		.direction = direction,
		.rule = decision->rule,
		.has_rule = decision->has_rule,
	};

	if (opens_connection(packet))
		bpf_map_update_elem(&syn_labels, &packet->key, &labels, BPF_ANY);
	if (flow) {
		struct sender *sender = &flow->sent[direction];

		note_progress(sender, packet);
		if (stays_in_kernel(packet, direction))
			return TC_ACT_UNSPEC;
		__sync_fetch_and_add(&sender->parked, 1);
		sender->last_parked = labels;
		header.has_peer_ack = flow->sent[!direction].has_ack;
		header.peer_ack = flow->sent[!direction].ack;
	}
	if (packet->end - (packet->version == 4 ? ETH_HLEN : packet->transport) > 0xffff)
		count(dropped_oversized);
	else if (enqueue(skb, packet, &header))
		count(parked);
	else
		count(dropped_ring_full);
	/* Not TC_ACT_SHOT, which would count as a drop and signal congestion. */
	return TC_ACT_STOLEN;
}

static __always_inline struct labels *labels_of(const struct packet *packet, int direction)
{
	struct flow *flow;

	if (opens_connection(packet))
		return bpf_map_lookup_elem(&syn_labels, &packet->key);
	flow = bpf_map_lookup_elem(&flows, &packet->key);
	if (!flow)
		return NULL;
	/* Keeps the compiler from adding the offset before the check. */
	barrier_var(flow);
	return &flow->sent[direction].last_parked;
}

/* A released packet goes on as it was when it was parked. */
static __always_inline int resume(struct __sk_buff *skb, struct packet *packet, int direction)
{
	struct labels *labels = NULL;

	if (parse((struct hook){ .ctx = skb }, packet, direction) == PARSED_IP)
		labels = labels_of(packet, direction);
	skb->mark = labels ? labels->mark : 0;
	skb->priority = labels ? labels->priority : 0;
	return TC_ACT_UNSPEC;
}
