// From the numbers of grain types and methods to their handlers. The program lists them as
// `Grains`, after the handlers.

namespace wg::rt {

template <class Function>
struct Signature;
template <class S, class A, class R>
struct Signature<u32 (*)(Turn&, S&, const A&, R&)> {
  using State = S;
  using Argument = A;
  using Reply = R;
};

template <auto HANDLER, u32 ARGUMENT, u32 REPLY>
struct MethodOf : Signature<decltype(HANDLER)> {
  static constexpr u32 ARGUMENT_BYTES = ARGUMENT, REPLY_BYTES = REPLY;

  template <class State, class Argument, class Reply>
  __device__ __forceinline__ static u32 run(Turn& turn, State& self, const Argument& argument,
                                            Reply& reply) {
    return HANDLER(turn, self, argument, reply);
  }
};

template <u32 NUMBER, u32 KEY, u32 AT, u32 BYTES, u32 FIRST_METHOD, class Head, class... Tail>
struct GrainOf {
  using State = typename Head::State;
  static constexpr u32 TYPE = NUMBER, KEY_WORDS = KEY, STATE_AT = AT, STATE_BYTES = BYTES;

  template <class Visit>
  __device__ __forceinline__ static u32 with_method(u32 method, Visit visit) {
    if constexpr (sizeof...(Tail) > 0) {
      using Rest = GrainOf<NUMBER, KEY, AT, BYTES, FIRST_METHOD + 1, Tail...>;
      if (method != FIRST_METHOD) return Rest::with_method(method, visit);
    }
    return visit(Head{});
  }
};

template <class... Grain>
struct GrainsOf {
  template <class Visit>
  __device__ __forceinline__ static void with_grain(u32 type, Visit visit) {
    (void)((type == Grain::TYPE && (visit(Grain{}), true)) || ...);
  }
};

}  // namespace wg::rt
