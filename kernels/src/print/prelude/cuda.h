FUNCTION u64 high_product(u64 a, u64 b) {
#ifdef __CUDA_ARCH__
  return __umul64hi(a, b);
#else
  return u64(((unsigned __int128)a * b) >> 64);
#endif
}

FUNCTION u32 ones(u64 x) {
#ifdef __CUDA_ARCH__
  return u32(__popcll(x));
#else
  return u32(__builtin_popcountll(x));
#endif
}

FUNCTION u32 top_zeros(u64 x) {
#ifdef __CUDA_ARCH__
  return u32(__clzll(i64(x)));
#else
  return x == 0 ? 64 : u32(__builtin_clzll(x));
#endif
}

template <class To, class From> FUNCTION To bit_cast(From x) {
  union { From from; To to; } both = {x};
  return both.to;
}

// NVRTC 13.0 crashes on a `?:` of structs that stands directly inside braces.
template <class T> FUNCTION T chosen(T value) { return value; }

// a < b, as the borrow of a - b. NVRTC 13.0 miscounts the rounds of a loop that ends when one
// number falls behind another from which it started, as in `base + n < base`. It cannot see this.
template <class T> FUNCTION bool less(T a, T b) {
  const u64 x = u64(a), y = u64(b);
  const u64 borrow = (T(-1) < T(1) ? x & ~y : ~x & y) | (~(x ^ y) & (x - y));
  return (borrow >> (8 * sizeof(T) - 1) & 1) != 0;
}

// CUDA's own gives infinity for the largest number beside one that is too small to count.
FUNCTION f64 hypotenuse(f64 x, f64 y) {
  const f64 a = ::fabs(x), b = ::fabs(y);
  return a * 1e-9 > b ? a : b * 1e-9 > a ? b : ::hypot(x, y);
}

FUNCTION bool spend(u64& budget, u64 rounds, bool covered) {
  if (!covered && budget < rounds) return false;
  budget -= rounds;
  return true;
}

// While one lives, the budget is known to cover all that is spent.
struct Cover {
  bool &covered, earlier;
  FUNCTION Cover(bool& flag) : covered(flag), earlier(flag) { covered = true; }
  FUNCTION ~Cover() { covered = earlier; }
};

FUNCTION u64 rounds_and(u64 a, u64 b) { return (a | b) >> 63 != 0 ? ~u64(0) : a + b; }

FUNCTION u64 rounds_times(u64 a, u64 b) { return high_product(a, b) != 0 ? ~u64(0) : a * b; }
