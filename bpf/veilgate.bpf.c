/*
 * The programs. What they let through gets TC_ACT_UNSPEC, so that the
 * administrator's own filters still see it.
 */
#include <linux/if_packet.h>

#include "classify.h"
#include "park.h"
#include "refuse.h"

/* The kernel offers bpf_fib_lookup() to GPL-compatible programs only. */
char LICENSE[] SEC("license") = "Dual BSD/GPL";

#define DATA(ctx) ((void *)(long)(ctx)->data)
#define DATA_END(ctx) ((void *)(long)(ctx)->data_end)

/* Out of line, so that the early exit does not pay for this stack frame. */
static __noinline int from_lan(struct __sk_buff *skb)
{
	struct hook hook = { .ctx = skb };
	struct decision decision = {};

	if (skb->mark == own_mark)
		return resume(skb, &decision.packet, TO_SERVER);
	/* Not routed by this device: it is for another host, or for a VLAN device. */
	if (skb->pkt_type == PACKET_OTHERHOST || (skb->vlan_present && skb->vlan_tci & VLAN_ID))
		return TC_ACT_UNSPEC;

	switch (classify_from_lan(hook, &decision, skb->ifindex)) {
	case VERDICT_PASS:
		return TC_ACT_UNSPEC;
	case VERDICT_GATE:
		return gate(skb, &decision, TO_SERVER);
	case VERDICT_REFUSE:
		count(refused);
		if (!refuse(hook, &decision.packet))
			return TC_ACT_SHOT;
		skb->mark = own_mark;
		return bpf_redirect(skb->ifindex, 0);
	default:
		return TC_ACT_SHOT;
	}
}

static __noinline int to_lan(struct __sk_buff *skb)
{
	struct decision decision = {};

	if (skb->mark == own_mark)
		return resume(skb, &decision.packet, TO_CLIENT);
	/* On its way out of a VLAN device, which has hooks of its own if it is a LAN. */
	if (skb->vlan_present && skb->vlan_tci & VLAN_ID)
		return TC_ACT_UNSPEC;

	switch (classify_to_lan(skb, &decision)) {
	case VERDICT_PASS:
		return TC_ACT_UNSPEC;
	case VERDICT_GATE:
		return gate(skb, &decision, TO_CLIENT);
	default:
		return TC_ACT_SHOT;
	}
}

SEC("tc")
int veilgate_in(struct __sk_buff *skb)
{
	if (skb->mark != own_mark && plainly_out_of_scope(DATA(skb), DATA_END(skb), TO_SERVER))
		return TC_ACT_UNSPEC;
	return from_lan(skb);
}

SEC("tc")
int veilgate_out(struct __sk_buff *skb)
{
	if (skb->mark != own_mark && plainly_out_of_scope(DATA(skb), DATA_END(skb), TO_CLIENT))
		return TC_ACT_UNSPEC;
	return to_lan(skb);
}

/* Takes what the daemon writes to a TAP device back to the hook where it was parked. */
SEC("tc")
int veilgate_tap(struct __sk_buff *skb)
{
	__u32 ifindex = skb->ifindex;
	struct tap *tap = bpf_map_lookup_elem(&taps, &ifindex);

	if (!tap)
		return TC_ACT_SHOT;
	count(released);
	skb->mark = own_mark;
	return bpf_redirect(tap->lan_ifindex, tap->direction == TO_SERVER ? BPF_F_INGRESS : 0);
}

#ifdef VEILGATE_XDP
static __noinline int from_lan_early(struct xdp_md *xdp)
{
	struct hook hook = { .ctx = xdp, .xdp = true };
	struct decision decision = {};

	switch (classify_from_lan(hook, &decision, xdp->ingress_ifindex)) {
	case VERDICT_DROP:
		return XDP_DROP;
	case VERDICT_REFUSE:
		/* The buffer may have no room for a longer answer. TC can make some. */
		if (!refuse(hook, &decision.packet))
			return XDP_PASS;
		count(refused_in_xdp);
		return XDP_TX;
	default:
		return XDP_PASS;
	}
}

/* Refuses what needs no daemon. TC classifies the rest again, tagged frames too. */
SEC("xdp.frags")
int veilgate_xdp(struct xdp_md *xdp)
{
	if (plainly_out_of_scope(DATA(xdp), DATA_END(xdp), TO_SERVER))
		return XDP_PASS;
	return from_lan_early(xdp);
}
#endif
