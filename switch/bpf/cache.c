// The flow cache: runs on the ingress of every switch port and repeats decisions that the
// userspace pipeline has made. It has no OpenFlow logic of its own. After a change, run
// ci/build-bpf. The structures below are mirrored in src/cache/.

#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/pkt_cls.h>

#define SECTION(name) __attribute__((section(name), used))
#define BIG16(value) __builtin_bswap16(value)
#define MAX_OUTPUTS 6
#define L4_OFFSET (ETH_HLEN + sizeof(struct iphdr))
#define MORE_FRAGMENTS_OR_OFFSET 0x3fff

static void *(*map_lookup)(void *map, const void *key) = (void *)BPF_FUNC_map_lookup_elem;
static long (*load_bytes)(const void *skb, __u32 offset, void *to, __u32 length) = (void *)BPF_FUNC_skb_load_bytes;
static long (*clone_redirect)(void *skb, __u32 ifindex, __u64 flags) = (void *)BPF_FUNC_clone_redirect;
static long (*redirect)(__u32 ifindex, __u64 flags) = (void *)BPF_FUNC_redirect;
static long (*vlan_push)(void *skb, __be16 protocol, __u16 tci) = (void *)BPF_FUNC_skb_vlan_push;

struct key {
	__u32 ifindex;
	__u8 macs[12];
	__u8 addresses[8];
	__u8 tos;
	__u8 protocol;
	__u16 has_ports;
	__u8 ports[4]; // or ICMP's type and code
};

struct verdict {
	__u32 slot;
	__u32 outputs[MAX_OUTPUTS]; // interface indexes, up to the first zero
};

struct counter {
	__u64 packets;
	__u64 bytes;
};

struct map {
	__u32 type, key_size, value_size, max_entries, flags;
};

// The loader sets the sizes.
struct map verdicts SECTION("maps") = {
	BPF_MAP_TYPE_HASH, sizeof(struct key), sizeof(struct verdict), 1, BPF_F_NO_PREALLOC,
};
struct map counters SECTION("maps") = {
	BPF_MAP_TYPE_ARRAY, sizeof(__u32), sizeof(struct counter), 1, BPF_F_MMAPABLE,
};

volatile const __u32 upcall_ifindex = 0;

// All misses share one device, so an extra VLAN tag tells userspace where each came in.
static __attribute__((always_inline)) int upcall(struct __sk_buff *skb)
{
	if (vlan_push(skb, BIG16(ETH_P_8021Q), skb->ifindex))
		return TC_ACT_SHOT;
	return redirect(upcall_ifindex, BPF_F_INGRESS);
}

SECTION("classifier") int forward(struct __sk_buff *skb)
{
	struct key key = { .ifindex = skb->ifindex };
	struct iphdr ip;
	__u8 l4[20] = {};

	if (skb->vlan_present || skb->protocol != BIG16(ETH_P_IP) ||
	    load_bytes(skb, 0, key.macs, sizeof(key.macs)) || load_bytes(skb, ETH_HLEN, &ip, sizeof(ip)) ||
	    ip.version != 4 || ip.ihl != 5 || (ip.frag_off & BIG16(MORE_FRAGMENTS_OR_OFFSET)))
		return upcall(skb);

	__u32 l4_length = 8;
	if (ip.protocol == IPPROTO_TCP) {
		if (load_bytes(skb, L4_OFFSET, l4, 20))
			return upcall(skb);
		l4_length = (l4[12] >> 4) * 4;
	} else if ((ip.protocol != IPPROTO_UDP && ip.protocol != IPPROTO_ICMP) ||
		   load_bytes(skb, L4_OFFSET, l4, 8)) {
		return upcall(skb);
	}
	__builtin_memcpy(key.addresses, &ip.saddr, 4);
	__builtin_memcpy(key.addresses + 4, &ip.daddr, 4);
	key.tos = ip.tos;
	key.protocol = ip.protocol;

	// Most decisions hold for every connection between two hosts, so try without the ports first.
	struct verdict *found = map_lookup(&verdicts, &key);
	if (!found) {
		key.has_ports = 1;
		__builtin_memcpy(key.ports, l4, 4);
		if (ip.protocol == IPPROTO_ICMP)
			key.ports[2] = key.ports[3] = 0;
		found = map_lookup(&verdicts, &key);
		if (!found)
			return upcall(skb);
	}
	struct verdict verdict = *found;

	// An offloaded burst counts as the packets that a wire would carry.
	__u32 headers = L4_OFFSET + l4_length, length = skb->len, segment = skb->gso_size, packets = 1;
	if (segment && length > headers)
		packets = (length - headers + segment - 1) / segment;
	struct counter *counter = map_lookup(&counters, &verdict.slot);
	if (counter) {
		__sync_fetch_and_add(&counter->packets, packets);
		__sync_fetch_and_add(&counter->bytes, length + (packets - 1) * headers);
	}

	// A clone, unlike a redirected original, does not belong to the sender's socket. TCP small
	// queues would otherwise hold the sender back, and no switch queue would ever fill. Past the
	// first switch there is no owner, and the original can go on.
	if (!skb->sk && verdict.outputs[0] && !verdict.outputs[1])
		return redirect(verdict.outputs[0], 0);
#pragma unroll
	for (int i = 0; i < MAX_OUTPUTS; i++) {
		if (!verdict.outputs[i])
			break;
		clone_redirect(skb, verdict.outputs[i], 0);
	}
	return TC_ACT_STOLEN;
}

char terms[] SECTION("license") = "Dual MIT/GPL";
