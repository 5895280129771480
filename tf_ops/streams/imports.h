// Lists and redirects the symbols that this binary imports from other shared
// libraries.

#ifndef TF_OPS_STREAMS_IMPORTS_H_
#define TF_OPS_STREAMS_IMPORTS_H_

#include <link.h>
#include <string_view>
#include <sys/mman.h>
#include <unistd.h>
#include <utility>
#include <vector>

#pragma GCC visibility push(hidden)

extern "C" char __ehdr_start[] __attribute__((visibility("hidden")));

namespace tf_opkit::imports {

template <typename T>
T* At(ElfW(Addr) address) {
  const auto start = reinterpret_cast<ElfW(Addr)>(__ehdr_start);
  // Not every loader relocates the dynamic section.
  return reinterpret_cast<T*>(address < start ? start + address : address);
}

// Returns a value of the dynamic section, or 0.
inline ElfW(Addr) Dynamic(ElfW(Sxword) tag) {
  for (const ElfW(Dyn)* entry = _DYNAMIC; entry->d_tag; ++entry)
    if (entry->d_tag == tag) return entry->d_un.d_val;
  return 0;
}

// Returns the names of the libraries that this binary links to.
inline std::vector<std::string_view> Libraries() {
  std::vector<std::string_view> found;
  for (const ElfW(Dyn)* entry = _DYNAMIC; entry->d_tag; ++entry) {
    if (entry->d_tag == DT_NEEDED)
      found.push_back(At<char>(Dynamic(DT_STRTAB)) + entry->d_un.d_val);
  }
  return found;
}

struct Symbol {
  const char* name;
  void** slot;  // Its entry in the global offset table.
};

// Returns the symbols that this binary imports. A symbol may have two slots.
inline std::vector<Symbol> Symbols() {
  const char* names = At<char>(Dynamic(DT_STRTAB));
  const auto* symbols = At<ElfW(Sym)>(Dynamic(DT_SYMTAB));
  std::vector<Symbol> found;
  for (const auto& [table, size] :
       {std::pair(DT_JMPREL, DT_PLTRELSZ), std::pair(DT_RELA, DT_RELASZ)}) {
    const auto* entry = At<ElfW(Rela)>(Dynamic(table));
    for (size_t left = Dynamic(size) / sizeof *entry; left--; ++entry) {
      const ElfW(Sym) & symbol = symbols[ELF64_R_SYM(entry->r_info)];
      if (symbol.st_name && !symbol.st_shndx && !symbol.st_value)
        found.push_back({names + symbol.st_name, At<void*>(entry->r_offset)});
    }
  }
  return found;
}

// Writes to a symbol's slot, which the loader may have made read-only.
inline void Redirect(const Symbol& symbol, void* to) {
  const auto protect = [](int mode) {
    const auto* file = At<ElfW(Ehdr)>(0);
    const auto* segment = At<ElfW(Phdr)>(file->e_phoff);
    const ElfW(Addr) mask = -getpagesize();
    for (int left = file->e_phnum; left--; ++segment) {
      if (segment->p_type != PT_GNU_RELRO) continue;
      const ElfW(Addr) start = segment->p_vaddr & mask;
      const ElfW(Addr) end = (segment->p_vaddr + segment->p_memsz) & mask;
      mprotect(At<void>(start), end - start, mode);
    }
  };
  protect(PROT_READ | PROT_WRITE);
  *symbol.slot = to;
  protect(PROT_READ);
}

}  // namespace tf_opkit::imports

#pragma GCC visibility pop

#endif  // TF_OPS_STREAMS_IMPORTS_H_
