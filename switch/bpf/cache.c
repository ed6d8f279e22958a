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
#define IP_FIELD(name) (ETH_HLEN + __builtin_offsetof(struct iphdr, name))
#define VLAN_TAG_BYTES 4
#define MORE_FRAGMENTS_OR_OFFSET 0x3fff

static void *(*map_lookup)(void *map, const void *key) = (void *)BPF_FUNC_map_lookup_elem;
static long (*load_bytes)(const void *skb, __u32 offset, void *to, __u32 length) = (void *)BPF_FUNC_skb_load_bytes;
static long (*clone_redirect)(void *skb, __u32 ifindex, __u64 flags) = (void *)BPF_FUNC_clone_redirect;
static long (*redirect)(__u32 ifindex, __u64 flags) = (void *)BPF_FUNC_redirect;
static long (*vlan_push)(void *skb, __be16 protocol, __u16 tci) = (void *)BPF_FUNC_skb_vlan_push;
static long (*vlan_pop)(void *skb) = (void *)BPF_FUNC_skb_vlan_pop;
static long (*store_bytes)(void *skb, __u32 offset, const void *from, __u32 length, __u64 flags) = (void *)BPF_FUNC_skb_store_bytes;
static long (*mend_l3)(void *skb, __u32 offset, __u64 from, __u64 to, __u64 size) = (void *)BPF_FUNC_l3_csum_replace;
static long (*mend_l4)(void *skb, __u32 offset, __u64 from, __u64 to, __u64 flags) = (void *)BPF_FUNC_l4_csum_replace;

typedef __u32 __attribute__((may_alias)) word;

// A device and a packet's headers: as a key, how it came in; in a verdict, how it must leave.
struct passage {
	__u32 ifindex;
	__u8 macs[12];
	__be32 addresses[2];
	__be32 ports; // or ICMP's type and code
	__be16 vlan;
	__u8 is_tagged;
	__u8 tos;
	__u8 ttl;
	__u8 protocol;
	__u8 has_ports;
	__u8 is_rewritten;
};

struct output {
	struct passage passage;
	__u32 priority; // chooses the queue of the device
};

struct verdict {
	__u32 slot;
	struct output outputs[MAX_OUTPUTS]; // up to the first without a device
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
	BPF_MAP_TYPE_HASH, sizeof(struct passage), sizeof(struct verdict), 1, BPF_F_NO_PREALLOC,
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

// Turns the headers from `now` into `next`. Not zero if the kernel had no memory for it.
static __attribute__((always_inline)) long rewrite(struct __sk_buff *skb, struct passage *now, const struct passage *next)
{
	const __u32 ip_sum = IP_FIELD(check);
	long failed = store_bytes(skb, 0, next->macs, sizeof(next->macs), 0);

	// These two are the second and the first byte of their 16-bit words.
	failed |= mend_l3(skb, ip_sum, now->tos << 8, next->tos << 8, 2);
	failed |= store_bytes(skb, IP_FIELD(tos), &next->tos, 1, 0);
	failed |= mend_l3(skb, ip_sum, now->ttl, next->ttl, 2);
	failed |= store_bytes(skb, IP_FIELD(ttl), &next->ttl, 1, 0);
	failed |= mend_l3(skb, ip_sum, now->addresses[0], next->addresses[0], 4);
	failed |= mend_l3(skb, ip_sum, now->addresses[1], next->addresses[1], 4);
	failed |= store_bytes(skb, IP_FIELD(saddr), next->addresses, sizeof(next->addresses), 0);
	if (now->protocol != IPPROTO_ICMP) {
		int is_tcp = now->protocol == IPPROTO_TCP;
		__u32 sum = L4_OFFSET + (is_tcp ? 16 : 6);
		__u64 flags = 4 | (is_tcp ? 0 : BPF_F_MARK_MANGLED_0);

		failed |= mend_l4(skb, sum, now->addresses[0], next->addresses[0], flags | BPF_F_PSEUDO_HDR);
		failed |= mend_l4(skb, sum, now->addresses[1], next->addresses[1], flags | BPF_F_PSEUDO_HDR);
		// Without ports in the key, they are zero on both sides and stay as they are.
		if (next->has_ports) {
			failed |= mend_l4(skb, sum, now->ports, next->ports, flags);
			failed |= store_bytes(skb, L4_OFFSET, &next->ports, sizeof(next->ports), 0);
		}
	}
	failed |= vlan_pop(skb);
	if (next->is_tagged)
		failed |= vlan_push(skb, BIG16(ETH_P_8021Q), BIG16(next->vlan));
	*now = *next;
	return failed;
}

SECTION("classifier") int forward(struct __sk_buff *skb)
{
	struct passage key = { .ifindex = skb->ifindex };
	struct iphdr ip;
	__u8 l4[20] = {};

	// The kernel has moved the outermost tag out of the frame by now.
	if (skb->vlan_present) {
		if (skb->vlan_proto != BIG16(ETH_P_8021Q))
			return upcall(skb);
		key.is_tagged = 1;
		key.vlan = BIG16(skb->vlan_tci);
	}
	if (skb->protocol != BIG16(ETH_P_IP) ||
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
	key.addresses[0] = ip.saddr;
	key.addresses[1] = ip.daddr;
	key.ttl = ip.ttl;
	key.tos = ip.tos;
	key.protocol = ip.protocol;

	// Most decisions hold for every connection between two hosts, so try without the ports first.
	struct verdict *found = map_lookup(&verdicts, &key);
	if (!found) {
		key.has_ports = 1;
		__builtin_memcpy(&key.ports, l4, 4);
		if (ip.protocol == IPPROTO_ICMP)
			key.ports &= 0xffff;
		found = map_lookup(&verdicts, &key);
		if (!found)
			return upcall(skb);
	}
	// The entry may be replaced at any time, so it is copied. A plain assignment would have the
	// compiler load all words before it stores any, which overflows the stack.
	struct verdict verdict;
#pragma unroll
	for (unsigned i = 0; i < sizeof(verdict) / sizeof(__u32); i++)
		((volatile word *)&verdict)[i] = ((volatile word *)found)[i];

	// An offloaded burst counts as the packets that a wire would carry.
	__u32 headers = L4_OFFSET + l4_length, length = skb->len, segment = skb->gso_size, packets = 1;
	if (segment && length > headers)
		packets = (length - headers + segment - 1) / segment;
	struct counter *counter = map_lookup(&counters, &verdict.slot);
	if (counter) {
		__sync_fetch_and_add(&counter->packets, packets);
		__sync_fetch_and_add(&counter->bytes, length + (packets - 1) * headers + packets * key.is_tagged * VLAN_TAG_BYTES);
	}

#pragma unroll
	for (int i = 0; i < MAX_OUTPUTS; i++) {
		const struct passage *output = &verdict.outputs[i].passage;

		if (!output->ifindex || (output->is_rewritten && rewrite(skb, &key, output)))
			break;
		// Both kinds of redirection keep the priority, and the veth clears it after the qdisc.
		skb->priority = verdict.outputs[i].priority;
		// A clone, unlike a redirected original, does not belong to the sender's socket. TCP small
		// queues would otherwise hold the sender back, and no switch queue would ever fill. Past the
		// first switch there is no owner, and the original can go on.
		if (i == 0 && !skb->sk && !verdict.outputs[1].passage.ifindex)
			return redirect(output->ifindex, 0);
		clone_redirect(skb, output->ifindex, 0);
	}
	return TC_ACT_STOLEN;
}

char terms[] SECTION("license") = "Dual MIT/GPL";
