FUNCTION u64 high_product(u64 a, u64 b) { return metal::mulhi(a, b); }

FUNCTION u32 ones(u64 x) { return u32(metal::popcount(x)); }

FUNCTION u32 top_zeros(u64 x) { return u32(metal::clz(x)); }

template <class To, class From> FUNCTION To bit_cast(From x) { return as_type<To>(x); }

template <class T> FUNCTION bool less(T a, T b) { return a < b; }

// The rounding of 1 + x cancels in the quotient.
FUNCTION f32 ln_1p(f32 x) {
  const f32 sum = 1.0f + x;
  if (sum == 1.0f || x == 1.0f / 0.0f) return x;
  return metal::log(sum) * (x / (sum - 1.0f));
}

FUNCTION f32 exp_m1(f32 x) {
  const f32 power = metal::exp(x);
  if (power == 1.0f) return x;
  return metal::fabs(x) > 1.0f ? power - 1.0f : (power - 1.0f) * (x / metal::log(power));
}

FUNCTION f32 cube_root(f32 x) {
  if (x == 0.0f || !(metal::fabs(x) < 1.0f / 0.0f)) return x;
  const f32 near = metal::copysign(metal::pow(metal::fabs(x), 1.0f / 3.0f), x);
  return near + (x / (near * near) - near) / 3.0f;
}

FUNCTION f32 hypotenuse(f32 x, f32 y) {
  const f32 large = metal::fmax(metal::fabs(x), metal::fabs(y));
  if (large == 1.0f / 0.0f) return large;
  if (large == 0.0f) return metal::fabs(x) + metal::fabs(y);
  return large * metal::sqrt((x / large) * (x / large) + (y / large) * (y / large));
}

// Taylor's series, for |x| <= 1.
FUNCTION f32 erf_near_zero(f32 x) {
  f32 sum = 0.0f;
  for (i32 n = 11; n > 0; --n) sum = -x * x / f32(n) * (1.0f / f32(2 * n + 1) + sum);
  return 1.1283792f * (1.0f + sum) * x;
}

// Laplace's continued fraction, for x >= 1.
FUNCTION f32 erfc_of_tail(f32 x) {
  if (x > 11.0f) return 0.0f;
  f32 fraction = x;
  for (i32 n = 64; n > 0; --n) fraction = x + 0.5f * f32(n) / fraction;
  const f32 square = x * x, lost = metal::fma(x, x, -square);
  return metal::exp(-square) * (1.0f - lost) * 0.5641896f / fraction;
}

FUNCTION f32 error_function(f32 x) {
  if (metal::fabs(x) <= 1.0f) return erf_near_zero(x);
  return metal::copysign(1.0f - erfc_of_tail(metal::fabs(x)), x);
}

FUNCTION f32 error_complement(f32 x) {
  return x >= 1.0f ? erfc_of_tail(x) : 1.0f - error_function(x);
}

FUNCTION bool spend(THREAD u64& budget, u64 rounds) {
  if (budget < rounds) return false;
  budget -= rounds;
  return true;
}
