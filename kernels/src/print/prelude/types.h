typedef unsigned int u32;
typedef int i32;
typedef float f32;
typedef unsigned short u16;
typedef short i16;
typedef unsigned char u8;
typedef signed char i8;
typedef u8 flag;  // a bool in memory, which may hold any byte

struct Unit {};
template <class T, u64 N> struct Array { T at[N]; };
template <class T> struct Slice { THREAD T* at; u64 len; };
