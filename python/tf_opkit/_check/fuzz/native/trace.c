// Linked into an instrumented library, this notes the blocks that a call
// enters, the values that it compares, and its largest ints. It must itself be
// compiled without coverage.

#include <stddef.h>
#include <string.h>

#include "shared.h"

#pragma GCC visibility push(hidden)

#define NEXT(count) __atomic_fetch_add(&(count), 1, __ATOMIC_RELAXED)

// For each site: the last call that met it, and how often.
static uint32_t visits[1 << 23];

static Shared* Visit(size_t site, uint32_t most) {
  Shared* shared = &opkit_shared ? opkit_shared : NULL;
  if (!shared) return NULL;
  uint32_t* visit = &visits[site / 4 % (sizeof visits / sizeof *visits)];
  const uint32_t first = shared->epoch << 8;
  const uint32_t count = *visit - first < 256 ? *visit - first : 0;
  if (count >= most) return NULL;
  *visit = first + count + 1;
  return shared;
}

void __sanitizer_cov_trace_pc(void) {
  Shared* shared = Visit(SITE, 1);
  const uint32_t index = shared ? NEXT(shared->block_count) : kBlocks;
  if (index < kBlocks) shared->blocks[index] = SITE;
}

static void Compare(size_t site, uint32_t most, Comparison comparison) {
  Shared* shared = Visit(site, most);
  const uint32_t index = shared ? NEXT(shared->comparison_count) : kComparisons;
  comparison.site = site;
  if (index < kComparisons) shared->comparisons[index] = comparison;
}

static void NoteInt(uint32_t site, int64_t value) {
  if (!&opkit_shared || !opkit_shared || !opkit_shared->is_lazy) return;
  value = value < 0 ? -value : value;
  for (uint32_t i = site; i < site + 8; ++i) {
    __auto_type known = &opkit_shared->ints[i % kInts];
    if (known->site && known->site != site) continue;
    known->site = site;
    if (value > known->largest) known->largest = value;
    return;
  }
}

// With -ftrapv, GCC calls these for signed arithmetic. They do not trap.
#define ARITHMETIC(mode, T, U)                                      \
  static T Result##mode(uint32_t site, U value) {                   \
    if (sizeof(T) == sizeof(int)) NoteInt(site, (T)value);          \
    return value;                                                   \
  }                                                                 \
  T __addv##mode##3(U a, U b) { return Result##mode(SITE, a + b); } \
  T __subv##mode##3(U a, U b) { return Result##mode(SITE, a - b); } \
  T __mulv##mode##3(U a, U b) { return Result##mode(SITE, a * b); } \
  T __negv##mode##2(U a) { return -a; }                             \
  T __absv##mode##2(U a) { return (T)a < 0 ? -a : a; }
ARITHMETIC(si, int32_t, uint32_t)
ARITHMETIC(di, int64_t, uint64_t)
#ifdef __SIZEOF_INT128__
ARITHMETIC(ti, __int128, unsigned __int128)
#endif

#define INTEGERS(size, type)                                             \
  void __sanitizer_cov_trace_cmp##size(type a, type b) {                 \
    if (size == 4) NoteInt(SITE, (int32_t)a), NoteInt(SITE, (int32_t)b); \
    Compare(SITE, 12, (Comparison){0, size, a, b});                      \
  }                                                                      \
  void __sanitizer_cov_trace_const_cmp##size(type a, type b) {           \
    if (size == 4) NoteInt(SITE, (int32_t)b);                            \
    Compare(SITE, 12, (Comparison){0, size, a, b});                      \
  }
INTEGERS(1, uint8_t)
INTEGERS(2, uint16_t)
INTEGERS(4, uint32_t)
INTEGERS(8, uint64_t)

// A size of 0 marks the bits of two doubles.
static void CompareReals(size_t site, double a, double b) {
  Comparison comparison = {0};
  memcpy(&comparison.left, &a, sizeof a);
  memcpy(&comparison.right, &b, sizeof b);
  Compare(site, 4, comparison);
}

void __sanitizer_cov_trace_cmpf(float a, float b) { CompareReals(SITE, a, b); }

void __sanitizer_cov_trace_cmpd(double a, double b) {
  CompareReals(SITE, a, b);
}

// `cases` holds their number, their width in bits, and then their values.
void __sanitizer_cov_trace_switch(uint64_t value, const uint64_t* cases) {
  for (uint64_t i = 0; i < cases[0] && i < 64; ++i)
    Compare(SITE, 64, (Comparison){0, cases[1] / 8, value, cases[2 + i]});
}

static void CompareTexts(size_t site, const void* a, size_t a_size,
                         const void* b, size_t b_size) {
  Shared* shared = Visit(site, 8);
  const uint32_t index = shared ? NEXT(shared->text_count) : kTexts;
  if (index >= kTexts) return;
  Texts* texts = &shared->texts[index];
  const size_t most = sizeof texts->bytes[0];
  memcpy(texts->bytes[0], a, texts->sizes[0] = a_size < most ? a_size : most);
  memcpy(texts->bytes[1], b, texts->sizes[1] = b_size < most ? b_size : most);
}

// The linker's --wrap sends the library's own calls here.
#pragma GCC visibility push(default)
int __real_memcmp(const void* a, const void* b, size_t size);
int __real_strcmp(const char* a, const char* b);
int __real_strncmp(const char* a, const char* b, size_t size);
#pragma GCC visibility pop

int __wrap_memcmp(const void* a, const void* b, size_t size) {
  CompareTexts(SITE, a, size, b, size);
  return __real_memcmp(a, b, size);
}

int __wrap_strcmp(const char* a, const char* b) {
  CompareTexts(SITE, a, strlen(a), b, strlen(b));
  return __real_strcmp(a, b);
}

int __wrap_strncmp(const char* a, const char* b, size_t size) {
  CompareTexts(SITE, a, strnlen(a, size), b, strnlen(b, size));
  return __real_strncmp(a, b, size);
}
