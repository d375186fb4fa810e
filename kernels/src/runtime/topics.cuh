// Looking a topic up in the registry.

namespace wg::rt {

struct Subscribers {
  u32 first, count, hosts, durables;
};

__device__ __forceinline__ Subscribers find_topic(const Launch& launch, u32 topic_id) {
  const u32 capacity = launch.registry.capacity;
  ROLLED for (u32 probe = 0; probe < capacity; probe++) {
    const u64 entry = launch.registry.table[(topic_id + probe) & (capacity - 1)];
    if (entry == 0) break;
    if (entry >> 32 == topic_id) {
      const Route& route = launch.routes[u32(entry)];
      return {u32(entry), route.count, route.hosts, route.durables};
    }
  }
  return {};
}

// The key of the grain that a route gives this message to.
__device__ __forceinline__ const u32* routed_key(const Launch& launch, const Route& route,
                                                 const u32* message) {
  if (route.kind == ROUTE_KEYED) return message;
  return key_words_of(type_of(route.method)) <= 2 ? route.key : launch.route_keys + route.operand;
}

}  // namespace wg::rt
