FUNCTION u64 text_length(Slice<u8> bytes) {
  u64 length = 0;
  while (length < bytes.len && bytes.at[length] != 0) ++length;
  return length;
}

template <class T> FUNCTION bool is_signed() { return T(-1) < T(1); }

template <class T> FUNCTION bool negative(T x) { return is_signed<T>() && i64(x) < 0; }

template <class T> FUNCTION u32 width() { return u32(8 * sizeof(T)); }

// The bits of x, without a sign's extension.
template <class T> FUNCTION u64 bits_of(T x) { return u64(x) & (~u64(0) >> (64 - width<T>())); }

template <class T> FUNCTION T highest() { return T(bits_of(T(-1)) >> (is_signed<T>() ? 1 : 0)); }

template <class T> FUNCTION T lowest() { return T(~highest<T>()); }

template <class T> FUNCTION T lesser(T a, T b) { return b < a ? b : a; }

template <class T> FUNCTION T greater(T a, T b) { return b < a ? a : b; }

template <class T> FUNCTION T clamp(T x, T min, T max) { return x < min ? min : x > max ? max : x; }

template <class T, class F> FUNCTION T saturate(F x) {
  if (x != x) return T(0);
  return x <= F(lowest<T>()) ? lowest<T>() : x >= F(highest<T>()) ? highest<T>() : T(x);
}

template <class T> FUNCTION u64 range_count(T start, T end) {
  return start < end ? u64(end) - u64(start) : 0;
}

template <class T> FUNCTION u64 inclusive_count(T start, T end) {
  return start <= end ? lesser(u64(end) - u64(start), ~u64(1)) + 1 : 0;
}

template <class T> FUNCTION T wrapping_add(T a, T b) { return T(u64(a) + u64(b)); }

template <class T> FUNCTION T wrapping_sub(T a, T b) { return T(u64(a) - u64(b)); }

template <class T> FUNCTION T wrapping_mul(T a, T b) { return T(u64(a) * u64(b)); }

template <class T> FUNCTION T wrapping_neg(T x) { return T(u64(0) - u64(x)); }

template <class T> FUNCTION T wrapping_abs(T x) { return negative(x) ? wrapping_neg(x) : x; }

template <class T> FUNCTION T wrapping_shl(T x, u32 n) { return T(u64(x) << (n % width<T>())); }

template <class T> FUNCTION T wrapping_shr(T x, u32 n) { return T(x >> (n % width<T>())); }

template <class T, class S> FUNCTION T wrapping_add_signed(T a, S b) { return T(u64(a) + u64(b)); }

template <class T> FUNCTION bool add_overflows(T a, T b) {
  const T sum = wrapping_add(a, b);
  return is_signed<T>() ? negative(T((a ^ sum) & (b ^ sum))) : less(sum, a);
}

template <class T> FUNCTION bool sub_overflows(T a, T b) {
  return is_signed<T>() ? negative(T((a ^ b) & (a ^ wrapping_sub(a, b)))) : less(a, b);
}

template <class T> FUNCTION bool mul_overflows(T a, T b) {
  const u64 low = u64(a) * u64(b);
  if (sizeof(T) < 8) return u64(T(low)) != low;
  const u64 high = high_product(u64(a), u64(b)) - (negative(a) ? u64(b) : 0) - (negative(b) ? u64(a) : 0);
  return high != (negative(T(low)) ? ~u64(0) : 0);
}

template <class T> FUNCTION bool div_overflows(T a, T b) {
  return is_signed<T>() && a == lowest<T>() && b == T(-1);
}

template <class T> FUNCTION bool neg_overflows(T x) { return is_signed<T>() ? x == lowest<T>() : x != 0; }

template <class T> FUNCTION bool abs_overflows(T x) { return negative(x) && x == lowest<T>(); }

template <class T> FUNCTION bool shl_overflows(T, u32 n) { return n >= width<T>(); }

template <class T> FUNCTION bool shr_overflows(T, u32 n) { return n >= width<T>(); }

template <class T, class S> FUNCTION bool add_signed_overflows(T a, S b) {
  return add_overflows(a, T(b)) != negative(b);
}

template <class T> FUNCTION T wrapping_div(T a, T b) { return div_overflows(a, b) ? a : T(a / b); }

template <class T> FUNCTION T wrapping_rem(T a, T b) { return div_overflows(a, b) ? T(0) : T(a % b); }

template <class T> FUNCTION T wrapping_div_euclid(T a, T b) {
  const T quotient = wrapping_div(a, b);
  return negative(wrapping_rem(a, b)) ? wrapping_add(quotient, T(negative(b) ? 1 : -1)) : quotient;
}

template <class T> FUNCTION T wrapping_rem_euclid(T a, T b) {
  const T rest = wrapping_rem(a, b);
  return negative(rest) ? wrapping_add(rest, wrapping_abs(b)) : rest;
}

template <class T> FUNCTION T div_ceil(T a, T b) { return T(a / b + (a % b != 0 ? 1 : 0)); }

template <class T> FUNCTION bool is_multiple_of(T a, T b) { return b == 0 ? a == 0 : a % b == 0; }

template <class T> FUNCTION T wrapping_next_multiple_of(T a, T b) {
  return a % b == 0 ? a : wrapping_add(a, T(b - a % b));
}

template <class T> FUNCTION bool next_multiple_of_overflows(T a, T b) {
  return less(wrapping_next_multiple_of(a, b), a);
}

template <class T> FUNCTION T wrapping_pow(T base, u32 exponent) {
  T power = 1;
  for (; exponent != 0; exponent /= 2, base = wrapping_mul(base, base)) {
    if (exponent % 2 != 0) power = wrapping_mul(power, base);
  }
  return power;
}

template <class T> FUNCTION bool pow_overflows(T base, u32 exponent) {
  for (T power = 1; exponent != 0; exponent /= 2, base = wrapping_mul(base, base)) {
    if (exponent % 2 != 0) {
      if (mul_overflows(power, base)) return true;
      power = wrapping_mul(power, base);
    }
    if (exponent > 1 && mul_overflows(base, base)) return true;
  }
  return false;
}

template <class T> FUNCTION T signum(T x) { return T(negative(x) ? -1 : x != 0 ? 1 : 0); }

template <class T> FUNCTION u64 abs_diff(T a, T b) { return u64(greater(a, b)) - u64(lesser(a, b)); }

template <class T> FUNCTION u64 unsigned_abs(T x) { return bits_of(wrapping_abs(x)); }

template <class T> FUNCTION u32 count_ones(T x) { return ones(bits_of(x)); }

template <class T> FUNCTION u32 leading_zeros(T x) { return top_zeros(bits_of(x)) - (64 - width<T>()); }

template <class T> FUNCTION u32 trailing_zeros(T x) { return count_ones(T(~u64(x) & (u64(x) - 1))); }

template <class T> FUNCTION bool is_power_of_two(T x) { return count_ones(x) == 1; }

template <class T> FUNCTION u32 ilog2(T x) { return 63 - top_zeros(bits_of(x)); }

template <class T> FUNCTION u32 ilog10(T x) {
  u32 digits = 0;
  for (; x >= 10; x = T(x / 10)) ++digits;
  return digits;
}

template <class T> FUNCTION T isqrt(T x) {
  u64 root = 0;
  for (u64 bit = u64(1) << (width<T>() / 2 - 1); bit != 0; bit /= 2) {
    if ((root | bit) * (root | bit) <= u64(x)) root |= bit;
  }
  return T(root);
}

template <class T> FUNCTION T wrapping_next_power_of_two(T x) {
  return x <= 1 ? T(1) : T((~u64(0) >> top_zeros(u64(x) - 1)) + 1);
}

template <class T> FUNCTION bool next_power_of_two_overflows(T x) { return x > highest<T>() / 2 + 1; }

template <class T> FUNCTION T rotate_left(T x, u32 n) {
  return T(bits_of(x) << (n % width<T>()) | bits_of(x) >> ((0u - n) % width<T>()));
}

template <class T> FUNCTION T rotate_right(T x, u32 n) { return rotate_left(x, 0u - n); }

template <class T> FUNCTION T swap_bytes(T x) {
  u64 swapped = 0;
  for (u32 n = 0; n < width<T>(); n += 8) swapped = swapped << 8 | (u64(x) >> n & 0xFF);
  return T(swapped);
}

template <class T> FUNCTION T reverse_bits(T x) {
  u64 reversed = 0;
  for (u32 n = 0; n < width<T>(); ++n) reversed = reversed << 1 | (u64(x) >> n & 1);
  return T(reversed);
}

// A float's bits, as a number that is ordered as `total_cmp` orders floats.
template <class T> FUNCTION T total_rank(T bits) {
  const T sign = T(1) << (width<T>() - 1);
  return (bits & sign) != 0 ? T(~bits) : T(bits | sign);
}

template <class F> FUNCTION F powi(F base, i32 exponent) {
  F power = 1;
  for (i32 left = exponent; left != 0; left /= 2, base *= base) {
    if (left % 2 != 0) power *= base;
  }
  return exponent < 0 ? 1 / power : power;
}
