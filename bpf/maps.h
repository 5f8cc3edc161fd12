/*
 * The rules are constants of the loaded programs, so a reload loads new
 * programs, and no packet sees a mixture. Maps that describe traffic are
 * handed from one load to the next.
 */
#pragma once

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#include "types.h"

const volatile struct policy policy;
const volatile __u32 workers = 1;
const volatile __u32 hash_seed;
/* Random. A packet bears it only on its way from us to our next hook. */
const volatile __u32 own_mark;

/* These make the skeleton carry types that no map mentions. */
const volatile struct parked parked_type;
const volatile enum field field_type;

#define MAP(name, map_type, key_type, value_type, entries, flags) \
	struct {                                                  \
		__uint(type, map_type);                           \
		__type(key, key_type);                            \
		__type(value, value_type);                        \
		__uint(max_entries, entries);                     \
		__uint(map_flags, flags);                         \
	} name SEC(".maps")

/* Where the size is 0, the loader sets it. */

/* For each port and address, the rules that it satisfies. */
MAP(matches, BPF_MAP_TYPE_LPM_TRIE, struct prefix, struct rule_set, 0, BPF_F_NO_PREALLOC);
/* By interface index: a LAN device's place in the configuration. */
MAP(lans, BPF_MAP_TYPE_HASH, __u32, __u32, 0, 0);
MAP(taps, BPF_MAP_TYPE_HASH, __u32, struct tap, 0, 0);

/* The daemon adds and removes flows, and only the programs write to them. */
MAP(flows, BPF_MAP_TYPE_HASH, struct flow_key, struct flow, 0, BPF_F_NO_PREALLOC);
MAP(bypasses, BPF_MAP_TYPE_HASH, struct flow_key, struct bypass, 0, BPF_F_NO_PREALLOC);
/* A client's SYN is parked before its flow is tracked. */
MAP(syn_labels, BPF_MAP_TYPE_LRU_HASH, struct flow_key, struct labels, 8192, 0);
/* Connections opened towards the LAN from a port that a rule names. */
MAP(inbound, BPF_MAP_TYPE_LRU_HASH, struct flow_key, __u8, 32768, 0);
/* The gateway's own addresses. */
MAP(local, BPF_MAP_TYPE_HASH, union address, __u8, 65536, BPF_F_NO_PREALLOC);
MAP(counters, BPF_MAP_TYPE_PERCPU_ARRAY, __u32, struct counters, 1, 0);

/* One ring for each packet worker. The loader makes them, at their real size. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__type(key, __u32);
	__array(values, struct {
		__uint(type, BPF_MAP_TYPE_RINGBUF);
		__uint(max_entries, 1 << 16);
	});
} rings SEC(".maps");

#define count(name)                                                              \
	do {                                                                     \
		struct counters *all = bpf_map_lookup_elem(&counters, &(__u32){ 0 }); \
		if (all)                                                         \
			all->name++;                                             \
	} while (0)
