/* Keys and values of the maps. Rust gets these through the skeleton. */
#pragma once

#include <linux/types.h>

#define RULE_WORDS 4
#define MAX_RULES (RULE_WORDS * 64)
#define BITMAP_WORDS (65536 / 64)

/* Array indices, and the order of Rust's Direction. */
enum { TO_SERVER, TO_CLIENT };

/* Network byte order. IPv4 is mapped into IPv6, as ::ffff:a.b.c.d. */
union address {
	__u8 bytes[16];
	__be32 words[4];
};

/* The client is the end on the LAN. Ports are in host byte order. */
struct flow_key {
	union address client;
	union address server;
	__u16 client_port;
	__u16 server_port;
};

/* What the administrator's rules attached to a packet, to be put back on release. */
struct labels {
	__u32 mark;
	__u32 priority;
};

/* What one end of a flow has sent. */
struct sender {
	__u64 packets;
	__u64 bytes;
	__u64 parked;
	__u32 ack;
	__u32 has_ack;
	struct labels last_parked;
};

struct flow {
	struct sender sent[2];
};

/* What the daemon no longer needs to see of a flow. */
struct bypass {
	__u8 acks;
	__u8 data[2];
};

/* Precedes each frame in a ring. */
struct parked {
	__u32 length;
	__u32 rule;
	__u32 peer_ack;
	__u16 gso_size;
	__u16 lan;
	__u8 direction;
	__u8 has_rule;
	__u8 has_peer_ack;
	/* The TCP checksum was verified by, or left for, a device. */
	__u8 checksum_offloaded;
};

enum action { ACTION_PASS, ACTION_REJECT, ACTION_POLICE };

struct rule {
	enum action action;
	__u32 id;
};

/* Bit n stands for rule n. */
struct rule_set {
	__u64 words[RULE_WORDS];
};

enum field { FIELD_PORT, FIELD_FROM, FIELD_TO };

/* A trie key. The prefix length counts the field and the IP version too. */
struct prefix {
	__u32 length;
	__u16 field;
	__u16 version;
	union address value;
};

/* The compiled rules, all but the trie. */
struct policy {
	/*
	 * A packet is out of scope unless its server's port is in `ports`, and
	 * that port is in `ports_anywhere` or its address_block() in `blocks`.
	 */
	__u64 ports[BITMAP_WORDS];
	__u64 ports_anywhere[BITMAP_WORDS];
	__u64 blocks[BITMAP_WORDS];
	struct rule rules[MAX_RULES];
	struct rule_set portless;
	struct rule_set passing;
	/* Some rule that names no port rejects or polices. */
	__u64 any_protocol;
};

/* Where a TAP device hands its packets back. */
struct tap {
	__u32 lan_ifindex;
	__u32 direction;
};

/* Packets. Those out of scope are not counted. */
struct counters {
	__u64 parked;
	__u64 released;
	__u64 refused;
	__u64 refused_in_xdp;
	__u64 dropped_ring_full;
	__u64 dropped_oversized;
	__u64 dropped_not_from_wan;
	__u64 dropped_fragment;
	__u64 dropped_ip_options;
	__u64 dropped_malformed;
};
