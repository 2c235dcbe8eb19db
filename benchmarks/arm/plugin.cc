// A qemu TCG plugin that counts how often each translated block of a one-thread aarch64 program runs.
// The program calls getppid() before and after each stretch to measure. For each stretch, the file given
// as `out=PATH` gets a line "ADDRESS COUNT HEX_BYTES" for each block that ran, and then an empty line.

#include <cinttypes>
#include <cstdio>
#include <cstring>
#include <deque>
#include <vector>

// Debian ships no qemu-plugin.h. This is the part of version 1 (qemu 7.2) that we use.
extern "C" {
struct Translation;
struct Instruction;
using PluginId = uint64_t;
enum InlineOp { kAddU64 };
int qemu_plugin_version = 1;
void qemu_plugin_register_vcpu_tb_trans_cb(PluginId, void (*)(PluginId, Translation*));
void qemu_plugin_register_vcpu_syscall_ret_cb(PluginId, void (*)(PluginId, unsigned, int64_t, int64_t));
void qemu_plugin_register_vcpu_tb_exec_inline(Translation*, InlineOp, void* counter, uint64_t amount);
uint64_t qemu_plugin_tb_vaddr(const Translation*);
size_t qemu_plugin_tb_n_insns(const Translation*);
Instruction* qemu_plugin_tb_get_insn(const Translation*, size_t index);
const uint8_t* qemu_plugin_insn_data(const Instruction*);
}

namespace {

constexpr int64_t kGetppid = 173;
constexpr int kInstructionBytes = 4;

struct Block {
  uint64_t address;
  uint64_t count;
  std::vector<uint8_t> code;
};

std::deque<Block> blocks;  // A deque never moves the counters.
bool measuring = false;
FILE* out = nullptr;

void on_translation(PluginId, Translation* translation) {
  Block& block = blocks.emplace_back(Block{qemu_plugin_tb_vaddr(translation), 0, {}});
  for (size_t i = 0; i < qemu_plugin_tb_n_insns(translation); ++i) {
    const uint8_t* bytes = qemu_plugin_insn_data(qemu_plugin_tb_get_insn(translation, i));
    block.code.insert(block.code.end(), bytes, bytes + kInstructionBytes);
  }
  qemu_plugin_register_vcpu_tb_exec_inline(translation, kAddU64, &block.count, 1);
}

void write_counts() {
  for (const Block& block : blocks) {
    if (block.count == 0) continue;
    fprintf(out, "%" PRIu64 " %" PRIu64 " ", block.address, block.count);
    for (uint8_t byte : block.code) fprintf(out, "%02x", byte);
    fputc('\n', out);
  }
  fputc('\n', out);
  fflush(out);
}

void on_syscall(PluginId, unsigned, int64_t number, int64_t) {
  if (number != kGetppid) return;
  if (measuring) write_counts();
  for (Block& block : blocks) block.count = 0;
  measuring = !measuring;
}

}  // namespace

extern "C" int qemu_plugin_install(PluginId id, const void*, int argc, char** argv) {
  if (argc != 1 || strncmp(argv[0], "out=", 4) != 0 || !(out = fopen(argv[0] + 4, "w"))) {
    fputs("The plugin takes one argument, out=PATH, with a path that it can write.\n", stderr);
    return 1;
  }
  qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
  qemu_plugin_register_vcpu_syscall_ret_cb(id, on_syscall);
  return 0;
}
