// Looking a topic up in the registry.

namespace wg::rt {

struct Subscribers {
  u32 first, count, hosts, durables;
};

// A topic's entry in a registry's table, or 0.
__device__ __forceinline__ u64 entry_of(const TopicRegistry& registry, u32 topic_id) {
  const u32 capacity = registry.capacity;
  ROLLED for (u32 probe = 0; probe < capacity; probe++) {
    const u64 entry = registry.table[(topic_id + probe) & (capacity - 1)];
    if (entry == 0 || entry >> 32 == topic_id) return entry;
  }
  return 0;
}

// The overlay has the topics that have changed since the registry was built. Its routes follow
// those of the registry.
__device__ __forceinline__ Subscribers find_topic(const Launch& launch, u32 topic_id) {
  u64 entry = entry_of(launch.overlay, topic_id);
  const u32 before = entry == 0 ? 0 : launch.registry.subscription_count;
  if (entry == 0) entry = entry_of(launch.registry, topic_id);
  if (entry == 0) return {};
  const Route& route = launch.routes[before + u32(entry)];
  return {before + u32(entry), route.count, route.hosts, route.durables};
}

// The key of the grain that a route gives this message to.
__device__ __forceinline__ const u32* routed_key(const Launch& launch, const Route& route,
                                                 const u32* message) {
  if (route.kind == ROUTE_KEYED) return message;
  return key_words_of(type_of(route.method)) <= 2 ? route.key : launch.route_keys + route.operand;
}

}  // namespace wg::rt
