//! What the tester inserts. All of it is model-written.
//!
//! A snippet is a line for a header. After `=>` comes a line that uses it, for a source or another `header:`.
//! `~` is a line break, and `^` a tilde. `$A` to `$D` are new names, and the others come from the project: `$T` is a type, `$F` a
//! function, `$M` a member, `$K` a constant, `$H` a header and `$N` any name. `$1` is a small number.

pub const COMMON: &str = r#"
int $A(int count, const char *text); => int $B(void) { return $A($1, "b"); }
long double $A(void);
void $A(volatile unsigned *port);~void $B(const unsigned *value); => const volatile unsigned *$C;
typedef struct $A $B;~struct $C { $B *first, *second; }; => struct $A { int x; };
void $A(const $T *first, $T *second);
$T $A($T value, int);
void $A(char out[$K]);
void $N(void);
void $A(void (*callback)($T *, int), ...);
extern int $A, $B;~static inline int $D(void) { return &$A == &$B; } => int $B = 1, $C = 2, $A = 3;
int $A(void), $B(void);~static inline int $D(void) { return $A == $B; } => int $B(void) { return 2; } int $C(void) { return 3; } int $A(void) { return 1; }
void $A(void *p);~void *$D(void) __attribute__((malloc($A))); => int $B; void $A(void *p) { $B -= !p; } void $C(void *p, void *q) { $A(p); $A(q); }
void *$A(int size) __attribute__((malloc($F)));
void *$A(int size) __attribute__((malloc, alloc_size(1), warn_unused_result));
extern $T $A;
extern const char $A[]; => const char *$B(void) { return $A; }
typedef unsigned short $A; => $A $B = sizeof($A);
typedef short $O; => struct $A { $O x, y; }; int $B(struct $A *p) { return p->y; }
typedef $T *$A;
typedef int (*$A)(int); => int $B($A call) { return call(1); }
typedef struct $A $B;~struct $A { int $C; }; => header: static inline int $D($B *p) { return p->$C; }
typedef struct $A $B;~struct $A { int $C; };~static inline int $D($B *p) { return p->$C; }
typedef struct $A $B;~typedef struct { $B *inner; } $C;~struct $A {~  int x;~}; => header: static inline int $D($C *p) { return p->inner->x; }
typedef struct $A $B;~struct $A { int x; }; => header: struct $C { $B items[2]; };
typedef struct $A $B; => struct $A { char c; int $C; }; int $D = sizeof($B);
struct $A { float x; $T *next; char name[$1]; }; => int $B(struct $A *p) { return (int)sizeof *p; }
struct $A { $T $B; int $C : 3; };
struct $A { char bytes[$K]; };
struct $A;
struct $N *$A(void);
union $A { int i; double d; };
enum { $A = $1 }; => header: struct $B { char bytes[$A]; };
enum { $A = $1 };~void $B(char out[$A]);
enum $A { $B, $C = $B + 2 }; => int $D(void) { return $C; }
typedef enum { $A, $B } $C; => $C $D = $B;
typedef struct { int x; } *$A;~static inline void $B($A p) { (void)p; }
static inline int $A(int x) { return x * $1; } => int $B(int y) { return $A(y); }
static inline int $A($T *p) { return p->$M != 0; }
static inline int $A(void) { return sizeof($T) + $K; }
static inline int $A(void) { return $F != 0; }
static inline int $A(void) { return (void *)&$N == (void *)&$N; }
static inline void $A(void) { $F(); }
static inline int $A(int $N) { int $B = $1; return $B; }
static inline int $A(int x) {~  if (x)~    x++;~#ifndef $B~    x++;~#endif~  return x;~}
static inline int $A(int x) {~  if (x)~    x++;~/* and */~    x++;~  return x;~}
static inline int $A(int x) { if (x) /*~ */; return x; }
static inline int $A(int x) {~  switch (x) {~  case 1: x++; /* fall through */~  case 2: x++;~  }~  return x;~} => int $B(int y) { return $A(y); }
#include <assert.h>~static inline int $A(int x) { assert(x > $1); return x; } => int $B(int y) { return $A(y); }
static inline const char *$A(void) { return __FILE__; } => const char *$B(void) { return $A(); }
static inline int $A(void) { return __builtin_LINE(); } => int $B(void) { return $A(); }
static inline const char *$A(void) { return __builtin_FILE(); } => const char *$B(void) { return $A(); }
static inline int $A(void) { static int calls; return ++calls; } => int $B(void) { static int own; return own += $A(); }
static int $A(void) { return 1; }~static inline int $B(void) { return $A(); } => int $C(void) { return $A(); }
static const int $A = $1;~static inline int $B(void) { return $A; }
inline int $A(void); => header: static inline int $B(void) { return $A(); }
char *stpcpy(char *, const char *); => unsigned long $A(char *a, const char *b) { __builtin_strcpy(a, b); return __builtin_strlen(a); }
#define $A $1 => int $B = $A;
#define $N $1
#undef $N
#define $A(x) #x => const char *$B = $A($K + 1);
#define $A true~#if $A~#define $B 64~#else~#define $B 1~#endif => int $C[$B];
#ifdef $A~#undef $B~#endif => #define $A
#if __has_include("$H") && $K > $1~int $A(void);~#endif
#include "$H"
#include <stdlib.h>
#pragma GCC system_header~static int $A(void) { return 1; } => int $B(void) { return $A(); }
#pragma pack(push, 1)~struct $A { char c; int i; };~#pragma pack(pop) => int $B = sizeof(struct $A);
#pragma GCC diagnostic ignored "-Wunused-variable"~static inline void $A(void) { int idle; }
#pragma GCC diagnostic warning "-Wpadded"
#pragma GCC diagnostic warning "-Wdocumentation"~/** \param x it */~int $A(int x);
#pragma GCC visibility push(hidden)~int $A(void);~#pragma GCC visibility pop => int $A(void) { return 0; }
#pragma GCC poison $A
#pragma weak $F
"#;

pub const C: &str = r#"
typedef int bool; => struct $A { bool x, y; }; int $B(struct $A *p) { return p->y; }
typedef int $O; => $O $A($O x) { return x + 1; }
#define $A true~#if $A~enum { $B = $1 };~#else~enum { $B = 0 };~#endif => int $C = $B;
static inline int $A(void) { int $B(int); return $B(1); } => long $B(long x) { return x; }
static inline int $A(struct $N *p) { __typeof__(p) q = p; return ({ q != 0; }); }
typedef void *$Q (*$A)(int); => void *$B($A call, int n) { return call(n); }
struct $A; typedef struct __attribute__((packed)) $A $B; => struct $A { char c; int i; }; int $C = sizeof(struct $A);
inline int $A(int x) { return 2 * x; }
int $A();
"#;

pub const CXX: &str = r#"
void $A();~struct $B {~  int n;~  void run() { $A(); }~}; => void $C($B &x) { x.run(); }
typedef int $A;~struct $B {~  typedef long $A;~  void $C($A);~}; => void $D($B &s) { s.$C(1); }
class $A {~  int $B;~ public:~  int $C();~  void $D();~}; => int $A::$C() { return 1; }
class $A; => struct $A { int x; };
struct $A { virtual void $B() = 0; }; => header: $A $C();
struct $A { class $B *child; }; => header: void $C($B *);
void $A(const $T &, $T *) noexcept;
bool $A(const std::string &);
extern "C" $T $A(int);
namespace $A { struct $B; void $C($B *); } => using namespace $A;
namespace { void $A(); }
using $A = $T; => header: void $B($A);
struct $A { $A(int); };~enum { $B };~static $A $C($B);
struct $A { $A(); }; => static $A $B;
template <class T> bool $A(T a, int b) { return a < b; } => bool $B(int a) { return $A(a, 1); }
template <class T> const char *$A(T) { return __PRETTY_FUNCTION__; }~inline const char *$B() { return $A([] {}); } => const char *$C() { return $B(); }
inline int $A(int line = __builtin_LINE()) { return line; }~inline int $B() { return $A(); } => int $C() { return $B(); }
inline int $A() { int s = 0; for (int x = 0; x < $1; x++) s += x; return s; }
static struct { int operator()(int x) const { return x; } } $A __attribute__((unused)); => int $B() { return [] { return 1; }(); }
auto $A = [] { return 1; };
struct $A { $A(); ^$A(); void run(); };~inline void $B(int x) {~  if (x) { $A l; l.run(); return; }~  $A().run();~} => void $C() { $B(1); }
"#;

/// For the inside of a class or a struct.
pub const MEMBERS: &str = r#"
int $A;
$T *$A;
void $A(int);
int $A(const $T &) const;
static $T *$A();
$T $A();
void $N();
void $A(int = 1);
virtual void $A();
typedef int $N;
friend class $N;
private:
public:
"#;

pub const ATTRIBUTES: &str = "__attribute__((deprecated))|__attribute__((packed))|__attribute__((aligned(16)))|__attribute__((used))|\
    __attribute__((weak))|__attribute__((noreturn))|__attribute__((unused))|__attribute__((constructor))|__attribute__((const))|\
    __attribute__((visibility(\"hidden\")))|__attribute__((nonnull))|__attribute__((noinline))|[[deprecated]]|static|extern|const|inline";

pub const COMMENTS: &str = "/* A remark. */|// A remark.|/* A longer\n * remark. */|/* fall through */|/** \\param other it */|\
    /* a/*b */|// caf\u{e9}|/**/";

/// Names that some language, standard or compiler reserves, and another does not.
pub const ODD_NAMES: &str =
    "bool|class|new|this|true|nullptr|restrict|typeof|wchar_t|char8_t|constexpr|template|override|abs|index";
pub const QUALIFIERS: &str = "_Nullable|_Nonnull|const|volatile|__restrict";
