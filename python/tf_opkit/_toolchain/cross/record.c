// Gives a cross-compiled library the files that the build has written about it.

#ifdef _WIN32
#define EXPORTED __attribute__((dllexport))
#else
#define EXPORTED __attribute__((visibility("default")))
#endif

// clang-format off

// The table of its twin, which _runtime/portable/table.py compares with its own.
EXPORTED const char opkit_described[] = {
#embed "described.json"
, 0,
#ifndef __ELF__  // Here the linker cannot drop the record.
#embed "record"
#endif
};

// clang-format on

#ifdef __ELF__
__asm__(".pushsection .tf_opkit, \"\"\n.incbin \"record\"\n.popsection");
#endif
