// Single instructions, against the PTX manual's edge values and against the
// host's arithmetic. It prints a digest of each one's results on seeded inputs,
// which tools/cuda_tests.py compares between a real and the simulated GPU.
//
// The code has the inputs in A, B and C, their low 32 bits in a, b and c, and
// their low 16 in x, y and z. It sets one of D, d, w and the predicate p.

#include <array>
#include <cfenv>
#include <cmath>
#include <cstring>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <functional>
#include <string>

#include "tf_ops/common/launch_testing.cu.h"

namespace {

using U = uint64_t;
using tf_opkit::testing::RequireOk;
using Row = std::array<U, 4>;  // Three inputs and the result.

struct Case {
  std::string code;
  void (*kernel)(U*);
  std::vector<std::vector<U>> edges;  // The inputs, and last the result.
  U (*reference)(U, U, U);
};
std::vector<Case> cases;

template <int kLine>
__global__ void Kernel(U* rows);

#define CASE(code, ...)                                                 \
  template <>                                                           \
  __global__ void Kernel<__LINE__>(U * rows) {                          \
    U* row = rows + 4 * (blockIdx.x * blockDim.x + threadIdx.x);        \
    asm("{.reg .b64 A, B, C, D; .reg .b32 a, b, c, d, e;"               \
        ".reg .b16 x, y, z, w; .reg .pred p, q;"                        \
        "mov.b64 A, %1; mov.b64 B, %2; mov.b64 C, %3;"                  \
        "cvt.u32.u64 a, A; cvt.u32.u64 b, B; cvt.u32.u64 c, C;"         \
        "cvt.u16.u64 x, A; cvt.u16.u64 y, B; cvt.u16.u64 z, C;"         \
        "mov.b64 D, 0; mov.b32 d, 0; mov.b16 w, 0; mov.pred p, 0;" code \
        ";"                                                             \
        "cvt.u32.u16 e, w; or.b32 d, d, e; @p or.b32 d, d, 1;"          \
        "cvt.u64.u32 A, d; or.b64 %0, A, D;}"                           \
        : "=l"(row[3])                                                  \
        : "l"(row[0]), "l"(row[1]), "l"(row[2]));                       \
  }                                                                     \
  const auto& NAMED(__LINE__) =                                         \
      cases.emplace_back(Case{code, Kernel<__LINE__>, __VA_ARGS__})
#define NAMED(line) PASTED(line)
#define PASTED(line) case_##line

#define EDGES(code, ...) CASE(code, {__VA_ARGS__}, nullptr)
#define AS(code, result) \
  CASE(code, {}, [](U a, U b, U c) -> U { return result; })

template <typename To, typename From>
To Cast(From from) {
  To to{};
  memcpy(static_cast<void*>(&to), &from, std::min(sizeof to, sizeof from));
  return to;
}

float F(U bits) { return Cast<float>(bits); }
double D(U bits) { return Cast<double>(bits); }
float H(U bits) { return __half2float(Cast<__half>(bits)); }
float BF(U bits) { return __bfloat162float(Cast<__nv_bfloat16>(bits)); }
int32_t S(U bits) { return bits; }
U Low(U x) { return uint32_t(x); }
U Bits(U x) { return x; }
U Bits(float x) { return x == x ? Cast<U>(x) : 0x7fffffff; }
U Bits(double x) { return x == x ? Cast<U>(x) : ~U{0}; }
U Bits(__half x) { return Cast<U>(x); }
U Bits(__nv_bfloat16 x) { return Cast<U>(x); }

// Has the host compute with a rounding mode.
template <typename Function>
__attribute__((noinline)) U Rounding(int mode, U a, U b, U c, Function f) {
  volatile U x = a, y = b, z = c;
  fesetround(mode);
  volatile U result = Bits(f(x, y, z));
  fesetround(FE_TONEAREST);
  return result;
}
#define ROUNDED(code, mode, result) \
  AS(code, Rounding(mode, a, b, c, [](U a, U b, U c) { return result; }))

constexpr U kMin = 0x80000000, kMax = 0x7fffffff, kAll = 0xffffffff;
constexpr U kOne = 0x3f800000, kTwo = 0x40000000, kInf = 0x7f800000,
            kNan = kMax;

// clang-format off
AS("add.s64 D, A, B", a + b);
AS("sub.u16 w, x, y", uint16_t(a - b));
AS("mad.lo.s32 d, a, b, c", Low(a * b + c));
AS("mul.hi.s32 d, a, b", Low(int64_t{S(a)} * S(b) >> 32));
AS("mul.hi.u64 D, A, B", static_cast<unsigned __int128>(a) * b >> 64);
AS("mul.hi.s64 D, A, B", __int128{int64_t(a)} * int64_t(b) >> 64);
AS("mad.wide.s32 D, a, b, C", int64_t{S(a)} * S(b) + c);
AS("mul.wide.u16 d, x, y", U{uint16_t(a)} * uint16_t(b));
AS("min.s32 d, a, b", Low(std::min(S(a), S(b))));
AS("max.u64 D, A, B", std::max(a, b));
AS("or.b32 b, b, 1; div.u32 d, a, b", Low(a) / Low(b | 1));
EDGES("or.b32 b, b, 1; div.s32 d, a, b", {Low(-7), 3, Low(-2)}, {7, Low(-3), Low(-2)});
EDGES("or.b64 B, B, 1; rem.s64 D, A, B", {U(-7), 3, U(-1)}, {7, U(-3), 1});
EDGES("add.sat.s32 d, a, b", {kMax, 1, kMax}, {kMin, kAll, kMin}, {1, 2, 3});
EDGES("sub.sat.s32 d, a, b", {0, kMin, kMax}, {kMin, 1, kMin});
EDGES("abs.s32 d, a", {kAll, 1}, {kMin, kMin}, {5, 5});
EDGES("mul24.lo.s32 d, a, b", {0xffffff, 2, Low(-2)}, {0x1000003, 2, 6});
EDGES("mul24.hi.u32 d, a, b", {0x800000, 0x800000, 0x40000000});
EDGES("sad.s32 d, a, b, c", {kAll, 2, 10, 13});
EDGES("dp4a.s32.u32 d, a, b, c", {0xff020304, 0xff010101, 1, Low(-245)});
EDGES("dp2a.hi.s32.s32 d, a, b, c", {0xffff0002, 0x03040000, 0, 5});
EDGES("add.cc.u32 e, a, b; addc.u32 d, c, 0", {kAll, 1, 5, 6}, {1, 1, 5, 5});
EDGES("sub.cc.u64 C, A, B; subc.u32 d, c, 0", {0, 1, 5, 4}, {1, 1, 5, 5});
EDGES("mad.lo.cc.u32 e, a, b, c; madc.hi.u32 d, a, b, 0", {kAll, kAll, kAll, kAll});

EDGES("shl.b32 d, a, b", {1, 31, kMin}, {1, 32, 0}, {1, kAll, 0});
EDGES("shr.s32 d, a, b", {kMin, 31, kAll}, {kMin, 99, kAll}, {kMax, 99, 0});
EDGES("shr.u64 D, A, b", {~U{0}, 63, 1}, {~U{0}, 64, 0});
EDGES("shr.s16 w, x, b", {0x8000, 4, 0xf800});
EDGES("shf.l.wrap.b32 d, a, b, c", {kMin, 1, 1, 3}, {7, 9, 32, 9});
EDGES("shf.r.clamp.b32 d, a, b, c", {2, 1, 1, kMin + 1}, {7, 9, 40, 9});
EDGES("bfe.u32 d, a, b, c", {0xabcd, 4, 8, 0xbc}, {kAll, 28, 8, 15}, {kAll, 32, 8, 0}, {kAll, 0, 0, 0});
EDGES("bfe.s32 d, a, b, c", {0xabcd, 4, 8, 0xffffffbc}, {kMin, 40, 8, kAll}, {kAll, 4, 0, 0});
EDGES("bfi.b32 d, a, b, c, 8", {0xab, 0x11111, 4, 0x11ab1}, {0xab, 0, 28, 0xb0000000}, {1, 7, 32, 7});
EDGES("bfind.s32 d, a", {0, kAll}, {kAll, kAll}, {Low(-2), 0}, {0x100, 8});
EDGES("bfind.shiftamt.u64 d, A", {1, 63}, {0, kAll});
EDGES("clz.b32 d, a", {0, 32}, {1, 31}, {kMin, 0});
EDGES("brev.b32 d, a", {1, kMin}, {0x12345678, 0x1e6a2c48});
AS("popc.b64 d, A", __builtin_popcountll(a));
AS("lop3.b32 d, a, b, c, 0xca", Low((a & b) | (~a & c)));
EDGES("prmt.b32 d, a, b, c", {0x33221180, 0x77665544, 0x0741, 0x80774411}, {0x80, 0, 0x1198, 0xff});
EDGES("prmt.b32.b4e d, a, b, c", {0x33221100, 0x77665544, 1, 0x66770011});
EDGES("prmt.b32.ecl d, a, b, c", {0x33221100, 0, 2, 0x33222222});
EDGES("bmsk.clamp.b32 d, a, b", {4, 4, 0xf0}, {28, 40, 0xf0000000}, {32, 1, 0});
EDGES("and.b32 b, b, 31; fns.b32 d, a, b, c", {0xaaaaaaaa, 3, 1, 3}, {0xaaaaaaaa, 2, kAll, 1}, {1, 1, 1, kAll});
AS("mov.b64 D, {b, a}", a << 32 | Low(b));
AS("mov.b32 {y, w}, a", Low(a) >> 16);

ROUNDED("add.rn.f32 d, a, b", FE_TONEAREST, F(a) + F(b));
ROUNDED("add.rz.f32 d, a, b", FE_TOWARDZERO, F(a) + F(b));
ROUNDED("sub.rm.f64 D, A, B", FE_DOWNWARD, D(a) - D(b));
ROUNDED("mul.rp.f32 d, a, b", FE_UPWARD, F(a) * F(b));
ROUNDED("fma.rm.f32 d, a, b, c", FE_DOWNWARD, std::fma(F(a), F(b), F(c)));
ROUNDED("fma.rn.f64 D, A, B, C", FE_TONEAREST, std::fma(D(a), D(b), D(c)));
ROUNDED("div.rz.f64 D, A, B", FE_TOWARDZERO, D(a) / D(b));
ROUNDED("rcp.rp.f32 d, a", FE_UPWARD, 1 / F(a));
ROUNDED("sqrt.rm.f32 d, a", FE_DOWNWARD, std::sqrt(F(a)));
EDGES("add.rn.f32 d, a, b", {kOne, 0x33800000, kOne}, {kOne + 1, 0x33800000, kOne + 2}, {1, 1, 2}, {kInf, kInf | kMin, kNan});
EDGES("add.rm.f32 d, a, b", {kOne, kOne | kMin, kMin});
EDGES("mul.rn.ftz.f32 d, a, b", {1, kInf - 1, 0}, {kMin | 0x800000, 0x3f000000, kMin});
// Whether a result is too small is judged after rounding, as an H100 shows.
EDGES("mul.rn.ftz.f32 d, b, a", {0x800000, kOne - 1, 0}, {0x800001, kOne - 2, 0x800000});
EDGES("mul.rp.ftz.f32 d, a, b", {0x800000, kOne - 1, 0}, {0x800001, kOne - 2, 0x800000});
EDGES("fma.rn.ftz.f32 d, a, b, c", {0x800000, kOne - 1, 0, 0}, {0x800001, kOne - 2, 0, 0x800000});
EDGES("div.rn.ftz.f32 d, a, b", {0xffffff, kTwo, 0});
EDGES("mul.rn.ftz.f16 w, x, y", {0x400, 0x3bff, 0}, {0x401, 0x3bfe, 0x400});
EDGES("cvt.rn.ftz.f32.f64 d, A", {0x380fffffe0000000, 0}, {0x380fffffffffffff, 0x800000});
EDGES("add.rn.sat.f32 d, a, b", {kOne, kOne, kOne}, {kOne | kMin, 0, 0}, {kNan, 0, 0});
EDGES("min.f32 d, a, b", {kNan, kOne, kOne}, {kOne, kNan, kOne}, {0, kMin, kMin}, {kNan, kAll, kNan});
EDGES("max.f32 d, a, b", {kMin, 0, 0}, {0, kMin, 0}, {kNan, kOne, kOne});
EDGES("max.NaN.f32 d, a, b", {kAll, kOne, kNan}, {kTwo, kOne, kTwo});
EDGES("abs.ftz.f32 d, a", {kMin | 1, 0}, {kOne | kMin, kOne});
EDGES("neg.f32 d, a", {0, kMin}, {1, kMin | 1});
AS("copysign.f32 d, a, b", (a & kMin) | (b & kMax));
EDGES("div.approx.f32 d, a, b", {kOne, 0x7f000000, 0}, {kInf, 0x7f000000, kNan}, {kTwo, kTwo, kOne});
EDGES("rsqrt.approx.f32 d, a", {0, kInf}, {kMin, kInf | kMin}, {kInf, 0}, {kOne | kMin, kNan});
EDGES("ex2.approx.ftz.f32 d, a", {kInf | kMin, 0}, {0, kOne}, {0xc3020000, 0});
EDGES("lg2.approx.ftz.f32 d, a", {1, kInf | kMin}, {kInf, kInf}, {kOne | kMin, kNan});
EDGES("sin.approx.f32 d, a", {kInf, kNan}, {0, 0});
EDGES("tanh.approx.f32 d, a", {kInf, kOne}, {kMin, kMin});
EDGES("rcp.approx.ftz.f64 D, A", {kTwo << 32, U{0x3fe00000} << 32}, {1, U{0x7ff00000} << 32});
EDGES("testp.normal.f32 p, a", {0, 1}, {1, 0}, {kOne, 1}, {kInf, 0});
EDGES("testp.subnormal.f64 p, A", {1, 1}, {0, 0});

AS("setp.lt.s32 p, a, b", S(a) < S(b));
AS("setp.hs.u16 p, x, y", uint16_t(a) >= uint16_t(b));
AS("setp.ne.f32 p, a, b", F(a) < F(b) || F(a) > F(b));
AS("setp.geu.f64 p, A, B", !(D(a) < D(b)));
AS("setp.nan.f16 p, x, y", std::isunordered(H(a), H(b)));
AS("setp.eq.s32 q, c, 0; setp.gt.xor.u32 q|p, a, b, !q", !(Low(a) > Low(b)) ^ (Low(c) != 0));
EDGES("setp.eq.ftz.f32 p, a, b", {1, kMin, 1});
EDGES("set.lt.f32.s32 d, a, b", {kAll, 0, kOne}, {0, 0, 0});
EDGES("set.le.u32.f32 d, a, b", {0, kMin, kAll}, {kNan, 0, 0});
EDGES("set.gt.f16x2.f16x2 d, a, b", {0x40000000, 0x3c003c00, 0x3c000000});
EDGES("slct.u32.f32 d, a, b, c", {1, 2, kMin, 1}, {1, 2, kNan, 2}, {1, 2, kOne | kMin, 2});

EDGES("cvt.s64.s8 D, a", {0x180, U(-128)}, {0x7f, 127});
EDGES("cvt.s8.u32 d, a", {0x180, Low(-128)});
EDGES("cvt.sat.u8.s32 d, a", {kAll, 0}, {300, 255}, {7, 7});
EDGES("cvt.sat.s32.u64 d, A", {~U{0}, kMax});
EDGES("cvt.rni.s32.f32 d, a", {Bits(2.5f), 2}, {Bits(3.5f), 4}, {Bits(-2.5f), Low(-2)}, {kInf, kMax}, {Bits(-3e9f), kMin}, {kNan, 0});
EDGES("cvt.rzi.u32.f32 d, a", {Bits(-1.f), 0}, {Bits(5e9f), kAll}, {Bits(1.9f), 1});
EDGES("cvt.rmi.s64.f64 D, A", {Bits(-.5), ~U{0}}, {Bits(1e19), ~U{0} >> 1}, {~U{0}, U{1} << 63});
EDGES("cvt.rpi.u64.f32 D, a", {1, 1}, {Bits(1e30f), ~U{0}}, {Bits(0x1p63f), U{1} << 63});
EDGES("cvt.rpi.ftz.s32.f32 d, a", {1, 0});
EDGES("cvt.rni.f32.f32 d, a", {Bits(-.5f), kMin}, {Bits(1.5f), kTwo});
EDGES("cvt.sat.f32.f32 d, a", {kTwo, kOne}, {kNan, 0}, {Bits(.25f), Bits(.25f)});
EDGES("cvt.rna.tf32.f32 d, a", {kOne + 0x1000, kOne + 0x2000}, {kOne + 0xfff, kOne}, {kAll, 0xffffe000}, {kInf + 1, kInf});
ROUNDED("cvt.rn.f32.s64 d, A", FE_TONEAREST, float(int64_t(a)));
ROUNDED("cvt.rp.f32.s64 d, A", FE_UPWARD, float(int64_t(a)));
ROUNDED("cvt.rz.f32.s32 d, a", FE_TOWARDZERO, float(S(a)));
ROUNDED("cvt.rm.f64.s64 D, A", FE_DOWNWARD, double(int64_t(a)));
ROUNDED("cvt.rn.f64.u64 D, A", FE_TONEAREST, double(a));
// From a double, a GPU keeps the sign and the first bits of a NaN, as the host does.
ROUNDED("cvt.rn.f32.f64 d, A", FE_TONEAREST, Cast<U>(float(D(a))));
ROUNDED("cvt.rm.f32.f64 d, A", FE_DOWNWARD, Cast<U>(float(D(a))));
EDGES("cvt.rn.f32.f64 d, A", {0x7ff0000000000001, 0x7fc00000}, {0xfff4000020000000, 0xffe00001});
EDGES("cvt.rn.f16.f64 w, A", {0x7ff0000000000001, 0x7e00}, {0xfff4040000000000, 0xff01});
AS("cvt.f64.f32 D, a", Bits(double(F(a))));

// The toolkit's headers do these on the host in code of their own.
AS("cvt.f32.f16 d, x", Bits(H(a)));
AS("cvt.rn.f16.f32 w, a", Bits(__float2half_rn(F(a))));
AS("cvt.rz.f16.f32 w, a", Bits(__float2half_rz(F(a))));
AS("cvt.rm.f16.f32 w, a", Bits(__float2half_rd(F(a))));
AS("cvt.rp.f16.f32 w, a", Bits(__float2half_ru(F(a))));
AS("cvt.rn.f16.f64 w, A", D(a) == D(a) ? Bits(__double2half(D(a))) : (a >> 48 & 0x8000) | 0x7e00 | (a >> 42 & 0x3ff));
AS("cvt.rn.f16.s32 w, a", Bits(__int2half_rn(S(a))));
AS("cvt.rn.bf16.f32 w, a", Bits(__float2bfloat16_rn(F(a))));
AS("cvt.rz.bf16.f32 w, a", Bits(__float2bfloat16_rz(F(a))));
AS("cvt.rn.f16x2.f32 d, a, b", Bits(__float2half(F(a))) << 16 | Bits(__float2half(F(b))));
AS("add.rn.f16 w, x, y", Bits(__float2half(H(a) + H(b))));
AS("mul.rn.f16x2 d, a, b", Bits(__float2half(H(a >> 16) * H(b >> 16))) << 16 | Bits(__float2half(H(a) * H(b))));
AS("fma.rn.bf16 w, x, y, z", std::isnan(BF(a) * double{BF(b)} + BF(c)) ? 0x7fff : Bits(__float2bfloat16([&] {
  // To odd, so that the second rounding is right.
  const auto sum = [&](int mode) { return F(Rounding(mode, a, b, c, [](U a, U b, U c) { return std::fma(BF(a), BF(b), BF(c)); })); };
  return sum(FE_DOWNWARD) == sum(FE_UPWARD) ? sum(FE_TONEAREST) : F(Bits(sum(FE_TOWARDZERO)) | 1);
}())));
EDGES("cvt.rn.f16.f32 w, a", {Bits(65519.f), 0x7bff}, {Bits(65520.f), 0x7c00}, {Bits(0x1p-25f), 0}, {Bits(0x1.8p-24f), 2});
EDGES("fma.rn.bf16 w, x, y, z", {0x3fc0, 0x3f81, 0x8080, 0x3fc1});  // Just below a tie.
EDGES("fma.rn.relu.f16 w, x, y, z", {0xbc00, 0x3c00, 0, 0}, {0x7e00, 0, 0, 0x7fff});
EDGES("add.ftz.f16 w, x, y", {1, 1, 0});
EDGES("min.f16x2 d, a, b", {0x7e003c00, 0x40004000, 0x40003c00});
EDGES("neg.bf16x2 d, a", {0x3f808000, 0xbf800000});
// clang-format on

// Numbers at the edges of each type, near each other, and of any size.
U Seeded(std::mt19937_64& random) {
  const U edges[] = {
      0,      1,        kAll,  kMin,       kMax,           kOne,
      kInf,   31,       32,    64,         0x7c00,         0x3c00,
      0x8001, 0x800000, ~U{0}, U{1} << 63, U{0x7ff} << 52, U{0x3ff} << 52};
  const U any = random(), edge = edges[random() % std::size(edges)];
  switch (random() % 6) {
    case 0:
      return edge;
    case 1:
      return edge + any % 5 - 2;
    case 2:
      return any >> random() % 64;
    case 3:
      return Bits(std::ldexp(float(int16_t(any)), any % 50 - 40));
    case 4:
      return Bits(std::ldexp(double(int64_t(any)), any % 300 - 220));
    default:
      return any;
  }
}

bool Has(const Case& test, std::initializer_list<const char*> parts) {
  return std::any_of(parts.begin(), parts.end(), [&](const char* part) {
    return test.code.find(part) != std::string::npos;
  });
}

// Returns whether all its results are right.
bool Run(const Case& test) {
  std::mt19937_64 random(1);
  std::vector<Row> rows(4096);
  for (Row& row : rows) row = {Seeded(random), Seeded(random), Seeded(random)};
  for (size_t i = 0; i < test.edges.size(); ++i) {
    std::copy(test.edges[i].begin(), test.edges[i].end() - 1, rows[i].begin());
  }
  const size_t bytes = rows.size() * sizeof(Row);
  tf_opkit::testing::DeviceArray<U> on_gpu(4 * rows.size());
  RequireOk(cudaMemcpy(on_gpu.data, rows.data(), bytes, cudaMemcpyDefault));
  test.kernel<<<rows.size() / 64, 64>>>(on_gpu.data);
  RequireOk(cudaGetLastError());
  RequireOk(cudaMemcpy(rows.data(), on_gpu.data, bytes, cudaMemcpyDefault));
  U digest = 0;
  for (size_t i = 0; i < rows.size(); ++i) {
    auto [a, b, c, found] = rows[i];
    // The manual leaves open which NaN a double is.
    if (Has(test, {".f64 D", "f64.f32 D"}) && !Has(test, {"s64.f64"}))
      found = Bits(D(found));
    const U wanted = i < test.edges.size() ? test.edges[i].back()
                     : test.reference      ? test.reference(a, b, c)
                                           : found;
    if (found != wanted) {
      printf("FAILED: %s of %#lx, %#lx and %#lx is %#lx, not %#lx\n",
             test.code.c_str(), a, b, c, found, wanted);
      return false;
    }
    digest = (digest ^ found) * 0x100000001b3;
  }
  // It leaves open some results of these too.
  if (Has(test, {"approx", "abs.f", "neg.", "fns"})) digest = 0;
  printf("%016lx %s\n", digest, test.code.c_str());
  return true;
}

}  // namespace

int main() {
  if (!tf_opkit::testing::HasGpu()) tf_opkit::testing::Skip();
  return std::count_if(cases.begin(), cases.end(), std::not_fn(Run)) != 0;
}
