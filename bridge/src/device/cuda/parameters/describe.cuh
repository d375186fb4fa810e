
// Appended to a user's source. The mangled name of
//
//     warpgrain_describe::report<warpgrain_describe::of<decltype(&KERNEL)>::type>
//
// spells one number for each of KERNEL's parameters, which source.rs takes apart:
// size << 32 | alignment << 8 | kind << 4 | passing.
// The names are odd so that the user's macros leave them alone.
namespace warpgrain_describe {

using wg_word = unsigned long long;
enum wg_kind : wg_word { wg_struct, wg_signed, wg_unsigned, wg_float, wg_bool, wg_char, wg_unknown };
enum wg_passing : wg_word { wg_scalar, wg_read, wg_written };

template <class T_, bool = __is_enum(T_)> struct wg_kind_of { static constexpr wg_word wg_value = wg_struct; };
template <class T_> struct wg_kind_of<T_, true> : wg_kind_of<__underlying_type(T_)> {};
#define WARPGRAIN_KIND(TYPE, KIND) \
  template <> struct wg_kind_of<TYPE, false> { static constexpr wg_word wg_value = KIND; };
WARPGRAIN_KIND(bool, wg_bool)
WARPGRAIN_KIND(char, wg_char)
WARPGRAIN_KIND(signed char, wg_signed)
WARPGRAIN_KIND(short, wg_signed)
WARPGRAIN_KIND(int, wg_signed)
WARPGRAIN_KIND(long, wg_signed)
WARPGRAIN_KIND(long long, wg_signed)
WARPGRAIN_KIND(unsigned char, wg_unsigned)
WARPGRAIN_KIND(unsigned short, wg_unsigned)
WARPGRAIN_KIND(unsigned int, wg_unsigned)
WARPGRAIN_KIND(unsigned long, wg_unsigned)
WARPGRAIN_KIND(unsigned long long, wg_unsigned)
WARPGRAIN_KIND(float, wg_float)
WARPGRAIN_KIND(double, wg_float)

// void and incomplete types have no size.
template <class T_, class = decltype(sizeof(0))> struct wg_element {
  static constexpr wg_word wg_value = wg_word(1) << 8 | wg_word(wg_unknown) << 4;
};
template <class T_> struct wg_element<T_, decltype(sizeof(T_[1]))> {
  static constexpr wg_word wg_value =
      wg_word(sizeof(T_)) << 32 | wg_word(alignof(T_)) << 8 | wg_kind_of<T_>::wg_value << 4;
};

template <class T_, wg_word PASSING_> struct wg_passed {
  static constexpr wg_word wg_value = wg_element<T_>::wg_value | PASSING_;
};
template <class T_> struct wg_parameter : wg_passed<T_, wg_scalar> {};
template <class T_> struct wg_parameter<T_* __restrict__> : wg_parameter<T_*> {};
template <class T_> struct wg_parameter<T_*> : wg_passed<T_, wg_written> {};
template <class T_> struct wg_parameter<volatile T_*> : wg_passed<T_, wg_written> {};
template <class T_> struct wg_parameter<const T_*> : wg_passed<T_, wg_read> {};
template <class T_> struct wg_parameter<const volatile T_*> : wg_passed<T_, wg_read> {};
template <class T_> struct wg_parameter<T_&> : wg_parameter<T_*> {};

template <wg_word...> struct wg_list {};
template <class> struct of;
template <class... P_> struct of<void (*)(P_...)> { using type = wg_list<wg_parameter<P_>::wg_value...>; };
template <class... P_> struct of<void (*)(P_...) noexcept> : of<void (*)(P_...)> {};

template <class> __global__ void report() {}

}  // namespace warpgrain_describe
