// Looking a topic up in the registry.

namespace wg::rt {

struct Subscribers {
  u32 first, count, hosts;
};

__device__ __forceinline__ Subscribers find_topic(const Launch& launch, u32 topic_id) {
  const u32 capacity = launch.registry.capacity;
  ROLLED for (u32 probe = 0; probe < capacity; probe++) {
    const u64 entry = launch.registry.table[(topic_id + probe) & (capacity - 1)];
    if (entry == 0) break;
    if (entry >> 32 == topic_id) {
      const Span span = launch.spans[u32(entry)];
      return {u32(entry), span.count, span.hosts};
    }
  }
  return {};
}

__device__ __forceinline__ u32 route_index(const Launch& launch, u32 subscription) {
  return launch.registry.subscriptions[subscription].queue_index;
}

__device__ __forceinline__ const Route& route_of(const Launch& launch, u32 subscription) {
  return launch.routes[route_index(launch, subscription)];
}

// The key of the grain that a route gives this message to.
__device__ __forceinline__ const u32* routed_key(const Launch& launch, const Route& route,
                                                 const u32* message) {
  return route.kind == ROUTE_KEYED ? message : launch.route_keys + route.operand;
}

}  // namespace wg::rt
